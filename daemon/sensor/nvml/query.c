#include "daemon/sensor/nvml/query.h"

#include "base/pci.h"

_Static_assert(NVML_NVLINK_MAX_LINKS <= 64, "a card's links are one bit each");

void query_fields(const Card *card, nvmlFieldValue_t *fields, size_t count)
{
    // An entry that the driver leaves alone must not read as a successful zero.
    for (size_t i = 0; i < count; i++)
        fields[i].nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
    const nvmlReturn_t result =
        count ? NVML(nvmlDeviceGetFieldValues, card->device, (int)count, fields) : NVML_SUCCESS;
    for (size_t i = 0; result != NVML_SUCCESS && i < count; i++)
        fields[i].nvmlReturn = result;
}

Answer query_field_answer(const nvmlFieldValue_t *field)
{
    if (field->nvmlReturn != NVML_SUCCESS)
        return (Answer){field->nvmlReturn};
    switch (field->valueType) {
    case NVML_VALUE_TYPE_DOUBLE:
        return (Answer){.parts = {field->value.dVal}};
    case NVML_VALUE_TYPE_UNSIGNED_INT:
        return (Answer){.parts = {field->value.uiVal}};
    case NVML_VALUE_TYPE_UNSIGNED_LONG:
    case NVML_VALUE_TYPE_UNSIGNED_LONG_LONG:
        return (Answer){.parts = {(double)field->value.ullVal}};
    case NVML_VALUE_TYPE_SIGNED_LONG_LONG:
        return (Answer){.parts = {(double)field->value.sllVal}};
    case NVML_VALUE_TYPE_SIGNED_INT:
        return (Answer){.parts = {field->value.siVal}};
    case NVML_VALUE_TYPE_UNSIGNED_SHORT:
        return (Answer){.parts = {field->value.usVal}};
    default:
        return (Answer){NVML_ERROR_NOT_SUPPORTED};
    }
}

// A sum with a link left out would later jump and look like a burst of errors, so one failure fails it all.
static Answer sum_fields(const Card *card, nvmlFieldValue_t *fields, size_t count)
{
    query_fields(card, fields, count);
    Answer sum = {NVML_SUCCESS};
    for (size_t i = 0; i < count && sum.result == NVML_SUCCESS; i++) {
        const Answer link = query_field_answer(&fields[i]);
        sum = (Answer){link.result, {sum.parts[0] + link.parts[0]}};
    }
    return sum;
}

static Answer ask_link_field(Card *card, const Source *source)
{
    nvmlFieldValue_t fields[NVML_NVLINK_MAX_LINKS];
    size_t count = 0;
    for (unsigned link = 0; link < NVML_NVLINK_MAX_LINKS; link++)
        if (card->links >> link & 1)
            fields[count++] = (nvmlFieldValue_t){.fieldId = source->argument, .scopeId = link};
    if (count == 0)
        return (Answer){NVML_ERROR_NO_DATA}; // links may yet come up
    const Answer sum = sum_fields(card, fields, count);
    if (!library_lacks(sum.result) || !source->total)
        return sum;
    return sum_fields(card, &(nvmlFieldValue_t){.fieldId = source->total}, 1);
}

static Answer ask_links_up(Card *card, const Source *source)
{
    Answer answer = {NVML_ERROR_NOT_SUPPORTED};
    uint64_t up = 0;
    for (unsigned link = 0; link < NVML_NVLINK_MAX_LINKS; link++) {
        nvmlEnableState_t state = NVML_FEATURE_DISABLED;
        const nvmlReturn_t result = NVML(nvmlDeviceGetNvLinkState, card->device, link, &state);
        if (library_lacks(result))
            continue;
        if (result != NVML_SUCCESS)
            return (Answer){result};
        answer.result = NVML_SUCCESS;
        up |= (uint64_t)(state == NVML_FEATURE_ENABLED) << link;
    }
    card->links_up = up;
    card->links |= up;
    answer.parts[0] = __builtin_popcountll(up);
    return answer;
}

static Answer ask_number(Card *card, const Source *source)
{
    unsigned value = 0;
    const nvmlReturn_t result =
        source->query == QUERY_NUMBER
            ? NVML_LIKE(nvmlDeviceGetPowerUsage, source->function, card->device, &value)
            : NVML_LIKE(nvmlDeviceGetClockInfo, source->function, card->device, source->argument, &value);
    return (Answer){result, {value}};
}

static Answer ask_bits(Card *card, const Source *source)
{
    unsigned long long bits = 0;
    const nvmlReturn_t result =
        NVML_LIKE(nvmlDeviceGetSupportedEventTypes, source->function, card->device, &bits);
    return (Answer){result, {(uint32_t)bits}};
}

static Answer ask_memory(Card *card, const Source *source)
{
    nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
    const nvmlReturn_t result = NVML(nvmlDeviceGetMemoryInfo_v2, card->device, &memory);
    return (Answer){result, {(double)memory.total, (double)memory.used, (double)memory.free}};
}

static Answer ask_utilization(Card *card, const Source *source)
{
    nvmlUtilization_t percent = {0};
    const nvmlReturn_t result = NVML(nvmlDeviceGetUtilizationRates, card->device, &percent);
    return (Answer){result, {percent.gpu, percent.memory}};
}

static Answer ask_compute_mode(Card *card, const Source *source)
{
    nvmlComputeMode_t mode = NVML_COMPUTEMODE_DEFAULT;
    const nvmlReturn_t result = NVML(nvmlDeviceGetComputeMode, card->device, &mode);
    // The exclusive-thread mode, which drivers no longer offer, holds the place that we give exclusive_process.
    return (Answer){result,
                    {mode == NVML_COMPUTEMODE_EXCLUSIVE_PROCESS ? NVML_COMPUTEMODE_EXCLUSIVE_THREAD : mode}};
}

static Answer ask_mig_mode(Card *card, const Source *source)
{
    unsigned current = 0, pending = 0;
    const nvmlReturn_t result = NVML(nvmlDeviceGetMigMode, card->device, &current, &pending);
    return (Answer){result, {current == NVML_DEVICE_MIG_ENABLE}};
}

static Answer ask_remapped_rows(Card *card, const Source *source)
{
    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    const nvmlReturn_t result =
        NVML(nvmlDeviceGetRemappedRows, card->device, &corrected, &uncorrected, &pending, &failed);
    return (Answer){result, {corrected, uncorrected, pending, failed}};
}

static Answer ask_sram(Card *card, const Source *source)
{
    nvmlEccSramErrorStatus_t status = {.version = nvmlEccSramErrorStatus_v1};
    const nvmlReturn_t result = NVML(nvmlDeviceGetSramEccErrorStatus, card->device, &status);
    return (Answer){
        result, {(double)(status.aggregateUncParity + status.aggregateUncSecDed), status.bThresholdExceeded}};
}

// nvmlRepairStatus_v1_t, which CUDA 12's nvml.h lacks.
static Answer ask_repair(Card *card, const Source *source)
{
    struct {
        unsigned version, channel_pending, tpc_pending;
    } status = {.version = sizeof status | 1 << 24};
    nvmlReturn_t (*const ask)(nvmlDevice_t, void *) = library_find("nvmlDeviceGetRepairStatus");
    const nvmlReturn_t result = ask ? ask(card->device, &status) : NVML_ERROR_FUNCTION_NOT_FOUND;
    return (Answer){result, {status.channel_pending || status.tpc_pending}};
}

// NVML's maximum width can be the card's own, in a slot with fewer lanes. The kernel knows the port above it.
static Answer ask_slot_width(Card *card, const Source *source)
{
    const double lanes = pci_number(PCI_DEVICES, card->pci_bus_id, "../max_link_width");
    return (Answer){lanes >= 1 && lanes <= 32 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED, {lanes}};
}

static Answer ask_fabric(Card *card, const Source *source)
{
    nvmlGpuFabricInfo_t fabric = {0};
    const nvmlReturn_t result = NVML(nvmlDeviceGetGpuFabricInfo, card->device, &fabric);
    if (result != NVML_SUCCESS)
        return (Answer){result};
    // The status means something only once the state is "completed", where a GPU with no switch to register
    // with can give "not supported".
    const bool completed = fabric.state == NVML_GPU_FABRIC_STATE_COMPLETED;
    if (fabric.state == NVML_GPU_FABRIC_STATE_NOT_SUPPORTED || fabric.state > NVML_GPU_FABRIC_STATE_COMPLETED ||
        (completed && fabric.status == NVML_ERROR_NOT_SUPPORTED))
        return (Answer){NVML_ERROR_NOT_SUPPORTED};
    const bool failed = completed && fabric.status != NVML_SUCCESS;
    return (Answer){.parts = {fabric.state - NVML_GPU_FABRIC_STATE_NOT_STARTED + failed}};
}

// The mask has two bits for each of four problems, where 1 means that it is present. Four bits follow for the
// configuration, where anything above 1 names a mistake.
static Answer ask_fabric_health(Card *card, const Source *source)
{
    nvmlGpuFabricInfo_v2_t fabric = {.version = nvmlGpuFabricInfo_v2};
    const nvmlReturn_t result = NVML(nvmlDeviceGetGpuFabricInfoV, card->device, (void *)&fabric);
    if (result != NVML_SUCCESS)
        return (Answer){result};
    if (fabric.state != NVML_GPU_FABRIC_STATE_COMPLETED || fabric.status != NVML_SUCCESS)
        return (Answer){NVML_ERROR_NO_DATA};
    unsigned problems = (fabric.healthMask >> 8 & 15) > 1 ? 1 << 4 : 0;
    for (unsigned i = 0; i < 4; i++)
        problems |= (fabric.healthMask >> 2 * i & 3) == 1 ? 1U << i : 0;
    return (Answer){.parts = {problems}};
}

static Answer ask_inforom(Card *card, const Source *source)
{
    const nvmlReturn_t result = NVML(nvmlDeviceValidateInforom, card->device);
    return (Answer){result == NVML_ERROR_CORRUPTED_INFOROM ? NVML_SUCCESS : result, {result == NVML_SUCCESS}};
}

Answer query_ask(Card *card, const Source *source)
{
    static Answer (*const ask[])(Card *, const Source *) = {
        [QUERY_LINK_FIELD] = ask_link_field,
        [QUERY_NUMBER] = ask_number,
        [QUERY_NUMBER_OF] = ask_number,
        [QUERY_BITS] = ask_bits,
        [QUERY_MEMORY] = ask_memory,
        [QUERY_UTILIZATION] = ask_utilization,
        [QUERY_COMPUTE_MODE] = ask_compute_mode,
        [QUERY_MIG_MODE] = ask_mig_mode,
        [QUERY_REMAPPED_ROWS] = ask_remapped_rows,
        [QUERY_SRAM] = ask_sram,
        [QUERY_REPAIR] = ask_repair,
        [QUERY_SLOT_WIDTH] = ask_slot_width,
        [QUERY_LINKS_UP] = ask_links_up,
        [QUERY_FABRIC] = ask_fabric,
        [QUERY_FABRIC_HEALTH] = ask_fabric_health,
        [QUERY_INFOROM] = ask_inforom,
    };
    return ask[source->query](card, source);
}
