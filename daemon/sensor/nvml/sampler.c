#include "daemon/sensor/nvml/sampler.h"

// The daemon's timer and ours differ a little, which must not make a reading wait a whole further round.
#define PACE_SLACK SECOND
// A driver can call a reading unsupported while the GPU, its links or the fabric manager are still starting.
#define ASK_AGAIN_AFTER (5 * MINUTE)

typedef struct Slot {
    Answer answer;
    Micros due_at, cost;
    bool asked, answered; // ever
    bool wanted;          // in this sample
} Slot;

struct Sampler {
    Card card;
    Slot slots[READING_COUNT];
    bool begun; // a "due" sample has been taken
    bool mig_enabled;
    json_t *nvlinks;
    uint64_t nvlinks_of; // the links that were up when it was made
};

Sampler *sampler_new(Card card)
{
    Sampler *sampler = xcalloc(1, sizeof *sampler);
    sampler->card = card;
    return sampler;
}

void sampler_hasten(Sampler *sampler)
{
    for (size_t i = 0; i < READING_COUNT; i++)
        if (!readings[i].slow)
            sampler->slots[i].due_at = 0;
}

// 0 for "due".
static unsigned scope_bits(const char *scope)
{
    static const char *const names[] = {"counters", "load", "tenants", NULL};
    if (streq(scope, "links"))
        return SCOPE_LINKS | SCOPE_COUNTERS;
    const int index = name_index(names, scope);
    return index < 0 ? 0 : 1U << index;
}

// What has answered once is only out for the moment, whatever the driver calls it.
static bool is_unsupported(const Slot *slot)
{
    return slot->asked && !slot->answered && library_lacks(slot->answer.result);
}

static void choose(Sampler *sampler, unsigned scope)
{
    const Micros now = clock_now();
    for (size_t i = 0; i < READING_COUNT; i++) {
        const Reading *reading = &readings[i];
        Slot *slot = &sampler->slots[i];
        const bool due = now >= slot->due_at && (sampler->begun || !reading->slow);
        const bool in_scope = reading->scopes & scope && !is_unsupported(slot);
        slot->wanted = reading->source.query != QUERY_NONE && (scope ? in_scope : due);
    }
    sampler->begun |= scope == 0;
}

static void record(Sampler *sampler, size_t index, Answer answer, Micros cost)
{
    Slot *slot = &sampler->slots[index];
    const bool good = answer.result == NVML_SUCCESS;
    const Micros pace = good || readings[index].slow ? readings[index].pace : MIN(readings[index].pace, MINUTE);
    slot->answer = answer;
    slot->cost = cost;
    slot->asked = true;
    slot->answered |= good;
    slot->due_at = clock_now() + (is_unsupported(slot) ? ASK_AGAIN_AFTER : pace) - PACE_SLACK;
}

static void take_fields(Sampler *sampler)
{
    nvmlFieldValue_t fields[READING_COUNT] = {0};
    size_t owners[READING_COUNT], count = 0;
    for (size_t i = 0; i < READING_COUNT; i++) {
        if (!sampler->slots[i].wanted || readings[i].source.query != QUERY_FIELD)
            continue;
        fields[count].fieldId = readings[i].source.argument;
        owners[count++] = i;
    }
    query_fields(&sampler->card, fields, count);
    for (size_t i = 0; i < count; i++)
        record(sampler, owners[i], query_field_answer(&fields[i]), fields[i].latencyUsec);
}

static bool same_call(const Source *a, const Source *b)
{
    return a->query == b->query && a->argument == b->argument &&
           (!a->function || streq(a->function, b->function));
}

static void take_call(Sampler *sampler, size_t index)
{
    for (size_t earlier = 0; earlier < index; earlier++) {
        if (sampler->slots[earlier].wanted && same_call(&readings[earlier].source, &readings[index].source)) {
            record(sampler, index, sampler->slots[earlier].answer, 0);
            return;
        }
    }
    const Micros start = clock_now();
    const Answer answer = query_ask(&sampler->card, &readings[index].source);
    record(sampler, index, answer, clock_now() - start);
}

static int check_result(nvmlReturn_t result, Error *error)
{
    switch (result) {
    case NVML_ERROR_GPU_IS_LOST:
    case NVML_ERROR_GPU_NOT_FOUND:
        library_explain(result, "the GPU no longer answers", error);
        return -ENODEV;
    case NVML_ERROR_UNINITIALIZED:
    case NVML_ERROR_DRIVER_NOT_LOADED:
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        library_explain(result, "the NVIDIA driver can no longer be used", error);
        return -ENODEV;
    default:
        return 0;
    }
}

// `listed` is what came of asking for the processes. A sample in which nothing could be read is no evidence
// of health, and must not pass for some.
static int check_sample(const Sampler *sampler, nvmlReturn_t listed, Error *error)
{
    TRY(check_result(listed, error));
    bool informative = listed == NVML_SUCCESS;
    for (size_t i = 0; i < READING_COUNT; i++) {
        const nvmlReturn_t result = sampler->slots[i].answer.result;
        if (!sampler->slots[i].wanted || readings[i].source.query == QUERY_SLOT_WIDTH)
            continue;
        TRY(check_result(result, error));
        informative |= result == NVML_SUCCESS || result == NVML_ERROR_RESET_REQUIRED;
    }
    if (informative)
        return 0;
    library_explain(listed, "the NVIDIA driver gives no readings", error);
    return -ENODEV;
}

static Sample latest_values(const Sampler *sampler)
{
    Sample sample = {.reset_required.known = true};
    for (size_t i = 0; i < READING_COUNT; i++) {
        const Slot *slot = &sampler->slots[i];
        const double raw = slot->answer.parts[readings[i].source.part];
        if (slot->answer.result == NVML_ERROR_RESET_REQUIRED)
            sample.reset_required.value = true;
        // Counters that the driver does not keep can come as all ones.
        if (slot->asked && slot->answer.result == NVML_SUCCESS && raw >= 0 && raw < 0x1p63)
            sample.values[i] = (Value){readings[i].scale > 0 ? raw * readings[i].scale : raw, true};
    }
    return sample;
}

static Value failed_share(const Sampler *sampler)
{
    unsigned failed = 0, supported = 0;
    for (const Slot *slot = sampler->slots; slot < sampler->slots + READING_COUNT; slot++) {
        if (!slot->asked || library_lacks(slot->answer.result) || slot->answer.result == NVML_ERROR_NO_DATA)
            continue;
        supported++;
        failed += slot->answer.result != NVML_SUCCESS;
    }
    return (Value){supported ? (double)failed / supported : 0, supported > 0};
}

// In MIG mode the processes belong to the instances.
static void account_for_memory(const Sampler *sampler, Sample *sample, const json_t *processes)
{
    const Value owned = query_owned_memory(processes), used = sample->memory_used_bytes;
    if (sampler->card.unlisted == UNLISTED_UNKNOWN || sampler->mig_enabled || !owned.known || !used.known)
        return;
    *(sampler->card.unlisted == UNLISTED_NOBODYS ? &sample->memory_unowned_bytes
                                                 : &sample->memory_page_cache_bytes) =
        (Value){MAX(used.value - owned.value, 0), true};
}

// MIG mode changes what the driver supports.
static void follow_mig_mode(Sampler *sampler, Value mode)
{
    if (!mode.known || (mode.value != 0) == sampler->mig_enabled)
        return;
    sampler->mig_enabled = mode.value != 0;
    sampler_hasten(sampler);
}

static json_t *costs(const Sampler *sampler, Micros listing)
{
    json_t *micros = json_pack("{sI}", "processes", (json_int_t)listing);
    for (size_t i = 0; i < READING_COUNT; i++)
        if (sampler->slots[i].wanted)
            json_object_set_new(micros, readings[i].name, json_integer(sampler->slots[i].cost));
    return micros;
}

static void add_nvlinks(Sampler *sampler, json_t *reply)
{
    if (sampler->nvlinks_of != sampler->card.links_up ||
        json_object_size(json_object_get(sampler->nvlinks, "ends")) == 0)
        json_replace(&sampler->nvlinks, query_nvlinks(&sampler->card));
    sampler->nvlinks_of = sampler->card.links_up;
    json_object_set_new(reply, "nvlinks", sampler->nvlinks ? json_incref(sampler->nvlinks) : json_object());
}

int sampler_take(Sampler *sampler, const json_t *request, json_t *reply, Error *error)
{
    const unsigned scope = scope_bits(json_get_text(request, "scope"));
    choose(sampler, scope);
    for (size_t i = 0; i < READING_COUNT; i++)
        if (sampler->slots[i].wanted && readings[i].source.query != QUERY_FIELD)
            take_call(sampler, i);
    take_fields(sampler);
    AUTO_JSON processes = json_array();
    const Micros start = clock_now();
    const nvmlReturn_t listed = query_processes(&sampler->card, processes);
    if (json_get_flag(request, "timed"))
        json_object_set_new(reply, "costs", costs(sampler, clock_now() - start));
    TRY(check_sample(sampler, listed, error));

    Sample sample = latest_values(sampler);
    follow_mig_mode(sampler, sample.mig_enabled);
    sample.failed_readings_ratio = failed_share(sampler);
    if (listed == NVML_SUCCESS)
        account_for_memory(sampler, &sample, processes);
    json_object_set_new(reply, "readings", sample_to_json(&sample));
    if (listed == NVML_SUCCESS)
        json_object_set(reply, "processes", processes);
    if (scope & SCOPE_LINKS)
        add_nvlinks(sampler, reply);
    if (sampler->mig_enabled)
        json_object_set_new(reply, "instances", query_instances(&sampler->card));
    return 0;
}
