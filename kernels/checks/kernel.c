// The caller's own PTX or cubin, launched several times on each of the job's GPUs, always from the same memory
// contents. Its outputs are held against the caller's answers, or where there are none against each other.
#include <math.h>

#include "kernels/device/code.h"
#include "kernels/framework/corrupt.h"
#include "kernels/user_kernel/repeater.h"

// Launches are queued in batches that take about this long.
#define BATCH_S 0.015
enum { MOST_IN_BATCH = 256, TIMED_LAUNCHES = 15 };

typedef struct Launcher {
    Run *run;
    const Snapshots *snapshots;
    Code code;
    Repeater repeater;
    uint64_t parameters[SPEC_MOST_ARGUMENTS];
    size_t parameter_bytes;
    uint64_t launches;                   // that have been judged
    Digest digests[SPEC_MOST_ARGUMENTS]; // of its first launch; empty until then
} Launcher;

static size_t passed_bytes(const Argument *argument)
{
    return argument->contents == CONTENTS_SCALAR ? argument->type.bytes : sizeof(void *);
}

static int check_signature(const Launcher *launcher)
{
    const Spec *spec = launcher->snapshots->spec;
    const Code *code = &launcher->code;
    if (code->parameter_count < 0)
        return 0;
    if ((size_t)code->parameter_count != spec->argument_count)
        return run_skip(launcher->run, SKIP_UNAVAILABLE, "%s takes %d arguments, but args has %zu", spec->entry,
                        code->parameter_count, spec->argument_count);
    for (size_t i = 0; i < spec->argument_count; i++)
        if (code->parameter_bytes[i] != passed_bytes(&spec->arguments[i]))
            return run_skip(launcher->run, SKIP_UNAVAILABLE,
                            "%s takes %zu bytes for args[%zu], but that is a %s of %zu", spec->entry,
                            code->parameter_bytes[i], i,
                            spec->arguments[i].contents == CONTENTS_SCALAR ? "scalar" : "pointer",
                            passed_bytes(&spec->arguments[i]));
    return 0;
}

static int load(Launcher *launcher)
{
    Device *device = launcher->run->device;
    const Spec *spec = launcher->snapshots->spec;
    AUTO_BUFFER log = {0};
    device->ops->code->load(device, spec->image.data, spec->entry, &launcher->code, &log);
    // Not "unsupported", even for another chip's cubin: the caller asked for this code, and it did not run.
    if (device->status < 0)
        return run_skip(launcher->run, SKIP_UNAVAILABLE, "the code does not load: %s%s%s", device->error.text,
                        log.length > 0 ? ": " : "", buffer_text(&log));
    return check_signature(launcher);
}

static void pack_parameters(Launcher *launcher)
{
    const Spec *spec = launcher->snapshots->spec;
    for (const Argument *argument = spec->arguments; argument < spec->arguments + spec->argument_count;
         argument++) {
        const size_t bytes = passed_bytes(argument), at = roundup(launcher->parameter_bytes, bytes);
        const uint64_t bits = argument->contents == CONTENTS_SCALAR
                                  ? argument->bits
                                  : (uintptr_t)(launcher->repeater.memory + argument->offset);
        memcpy((char *)launcher->parameters + at, &bits, bytes);
        launcher->parameter_bytes = at + bytes;
    }
}

static int fetch(const Launcher *launcher)
{
    device_copy(launcher->run->device, launcher->snapshots->latest, launcher->repeater.memory,
                launcher->snapshots->spec->memory_bytes);
    return run_wait(launcher->run);
}

// In the first output, at the first element from the fault's place on that it changes.
static int plant(const Launcher *launcher)
{
    Run *run = launcher->run;
    TRY(fetch(launcher));
    const Argument *output = launcher->snapshots->spec->arguments;
    while (!output->output)
        output++;
    const char *initial = launcher->snapshots->initial + output->offset;
    char *latest = launcher->snapshots->latest + output->offset;
    const uint64_t place = fault_place(run, output->count), bytes = output->type.bytes;
    for (uint64_t tried = 0; tried < output->count; tried++) {
        const uint64_t element = (place + tried) % output->count,
                       bits = element_load(output->type, latest, element);
        const uint64_t before = element_load(output->type, initial, element);
        const uint64_t struck = corrupt(bits, fault_corruption(run, output->type.bytes, before));
        if (struck == bits)
            continue;
        element_store(output->type, latest, element, struck);
        device_copy(run->device, launcher->repeater.memory + output->offset + element * bytes,
                    latest + element * bytes, bytes);
        report_planted(&run->report,
                       json_pack("{so sI}", "output", json_text(output->name), "element", (json_int_t)element));
        return run_wait(run);
    }
    return run_skip(run, SKIP_UNAVAILABLE, "the fault would change no value of %s", output->name);
}

// A drill's fault goes into the last of the `repeats`.
static int launch(const Launcher *launcher, uint64_t number)
{
    Run *run = launcher->run;
    Device *device = run->device;
    if (number < TIMED_LAUNCHES)
        run_mark(run, 2 * (unsigned)number);
    if (device->status == 0 && !device->drop_launches)
        device->ops->code->launch(device, &launcher->code, launcher->snapshots->spec->shape,
                                  launcher->parameters, launcher->parameter_bytes);
    if (number < TIMED_LAUNCHES)
        run_mark(run, 2 * (unsigned)number + 1);
    return fault_in_data(run) && number == run_integer(run, "repeats") - 1 ? plant(launcher) : run_ready(run);
}

static int launch_first(Launcher *launcher)
{
    Run *run = launcher->run;
    TRY(repeater_open(&launcher->repeater, run, launcher->snapshots));
    pack_parameters(launcher);
    TRY(launch(launcher, 0));
    TRY(fetch(launcher));
    TRY(snapshot_judge(run, launcher->snapshots, 0, launcher->digests));
    launcher->launches = 1;
    if (snapshot_shows_work(launcher->snapshots) || run->report.mismatches > 0)
        return 0;
    return run_skip(run, SKIP_UNAVAILABLE, "%s changed none of its outputs, so nothing shows that it ran",
                    launcher->snapshots->spec->entry);
}

static int launch_batch(Launcher *launcher, uint64_t count)
{
    uint64_t end = launcher->launches + count;
    for (uint64_t number = launcher->launches; number < end; number++) {
        TRY(launch(launcher, number));
        repeater_queue(&launcher->repeater, number);
    }
    TRY(repeater_judge(&launcher->repeater, launcher->launches, &end));
    launcher->launches = end;
    return 0;
}

static int launch_repeats(Launcher *launcher)
{
    Run *run = launcher->run;
    const uint64_t repeats = run_integer(run, "repeats");
    const double duration_s = run_number(run, "duration_s");
    TRY(repeater_prime(&launcher->repeater));
    const double from_s = run_elapsed(run);
    double taken_s = 0;
    for (uint64_t count = 1;
         run->report.mismatches == 0 && (launcher->launches < repeats || taken_s < duration_s);) {
        TRY(launch_batch(launcher, taken_s < duration_s ? count : MIN(count, repeats - launcher->launches)));
        taken_s = run_elapsed(run) - from_s;
        const double each_s = taken_s / (double)(launcher->launches - 1);
        count = (uint64_t)fmin(1 + BATCH_S / each_s, (double)MIN(2 * count, MOST_IN_BATCH));
        const double done = fmin((double)launcher->launches / (double)repeats, taken_s / duration_s);
        run->progress = fmin(done, 1);
        report_metric(&run->report, "launches", (double)launcher->launches);
        report_metric(&run->report, "time_per_repeat_s", each_s);
    }
    return 0;
}

static json_t *digests_document(const Launcher *launcher)
{
    const Spec *spec = launcher->snapshots->spec;
    json_t *digests = json_object();
    for (size_t i = 0; i < spec->argument_count; i++)
        if (spec->arguments[i].output)
            json_object_set_new(digests, spec->arguments[i].name, json_string(launcher->digests[i]));
    return digests;
}

static void report_launches(const Launcher *launcher)
{
    report_detail(&launcher->run->report, "sha256", digests_document(launcher));
    report_metric(&launcher->run->report, "launches", (double)launcher->launches);
    double seconds[TIMED_LAUNCHES];
    const unsigned timed = (unsigned)MIN(launcher->launches, TIMED_LAUNCHES);
    for (unsigned i = 0; i < timed; i++)
        seconds[i] = run_seconds_between(launcher->run, 2 * i, 2 * i + 1);
    report_metric(&launcher->run->report, "time_per_launch_s", median_of(seconds, timed));
}

// A GPU is wrong unless more than half agree with it, so two that differ both fail. `votes` has each member's
// digests, or null for one that did not get through its launches.
static void compare_with_others(const Launcher *launcher, const json_t *votes, size_t argument)
{
    const Argument *output = &launcher->snapshots->spec->arguments[argument];
    Report *report = &launcher->run->report;
    const char *other = NULL;
    size_t voters = 0, agreeing = 0;
    JSON_EACH (vote, votes) {
        const char *digest = json_get_text(vote, output->name);
        voters += digest != NULL;
        if (streq(digest, launcher->digests[argument]))
            agreeing++;
        else if (digest)
            other = digest;
    }
    if (voters < 2 && launcher->launches == 1)
        run_skip(launcher->run, SKIP_UNAVAILABLE,
                 "%s has nothing to be held against: it needs an expect, a sha256, "
                 "a second launch or a second GPU",
                 output->name);
    if (voters < 2)
        return;
    report->expected += output->count;
    report->compared += output->count;
    if (2 * agreeing > voters)
        return;
    report_wrong(report, 1, "%s differs from that of %zu of the job's %zu GPUs", output->name,
                 voters - agreeing, voters);
    report_evidence(report, digest_evidence(output, "another GPU", other, launcher->digests[argument]));
}

static int launch_all(Launcher *launcher)
{
    TRY(load(launcher));
    TRY(launch_first(launcher));
    TRY(launch_repeats(launcher));
    report_launches(launcher);
    return 0;
}

static int launch_and_compare(Run *run, const Snapshots *snapshots)
{
    const Spec *spec = snapshots->spec;
    AUTO_FREE Launcher *launcher = xcalloc(1, sizeof *launcher);
    *launcher = (Launcher){.run = run, .snapshots = snapshots};
    const int status = launch_all(launcher);
    run->device->ops->code->unload(run->device, &launcher->code);
    TRY(status);
    AUTO_JSON votes = NULL;
    TRY(team_meet(run, digests_document(launcher), &votes));
    for (size_t i = 0; i < spec->argument_count; i++)
        if (spec->arguments[i].output && !argument_has_answer(&spec->arguments[i]))
            compare_with_others(launcher, votes, i);
    return 0;
}

static int run_kernel(Run *run)
{
    if (!run->device->ops->code && run_ready(run) == 0)
        return run_skip(run, SKIP_UNSUPPORTED, "the emulated device cannot run PTX or a cubin");
    AUTO_SPEC spec = {0};
    Error error;
    if (spec_read(run->params, &spec, &error) < 0)
        return run_skip(run, SKIP_UNAVAILABLE, "%s", error.text);
    AUTO_FREE char *first = xcalloc(spec.memory_bytes, 1);
    const Snapshots snapshots = {.spec = &spec,
                                 .initial = run_allocate(run, MEMORY_HOST, spec.memory_bytes),
                                 .latest = run_allocate(run, MEMORY_HOST, spec.memory_bytes),
                                 .first = first};
    TRY(run_ready(run));
    TRY(snapshot_prepare(run, &snapshots));
    return launch_and_compare(run, &snapshots);
}

static int validate(const json_t *given, Error *error)
{
    AUTO_SPEC spec = {0};
    return spec_read(given, &spec, error);
}

static const Param params[] = {
    {"ptx", "The code as PTX text", PARAM_JSON},
    {"cubin", "The code as a cubin, in base64", PARAM_JSON},
    {"entry", "The name of the kernel to launch", PARAM_JSON},
    {"grid", "Blocks: a number, or a list of up to three", PARAM_JSON},
    {"block", "Threads in a block: a number, or a list of up to three", PARAM_JSON},
    {"shared_bytes", "Dynamic shared memory for each block", PARAM_INTEGER, 0, 0, 0x1p20},
    {"args", "The kernel's arguments in order: scalars, inputs and outputs", PARAM_JSON},
    {"repeats", "Launches on each GPU, at least", PARAM_INTEGER, 3, 1, 1e9},
    {"duration_s", "Seconds to go on launching for", PARAM_NUMBER, 0, 0, 172800},
    {0},
};

const Check check_kernel = {
    .name = "kernel",
    .description = "Runs the caller's own PTX or cubin and judges its outputs",
    .params = params,
    .faults = FLOAT_FAULTS,
    .intrusive = true,
    .team = true,
    .isolated = true,
    .untrusted = true,
    .validate = validate,
    .run = run_kernel,
};
