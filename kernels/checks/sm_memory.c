// Patterns through the register file, shared memory and L1 of every SM, and through L2. The kernels compare for
// themselves: each thread counts the words that it found right, and the counts must add up.
#include "kernels/checks/sm_memory.cu"
#include "kernels/sm/sweep.h"

// L1 and shared memory are one array, which on every chip since Volta is at most this much larger than the most
// that shared memory can have of it.
#define L1_BEYOND_SHARED (32 * KIB)
#define LINE_BYTES ((uint64_t)128)

static uint64_t count_wrong(const Survey *survey, const BlockRecord *record)
{
    const uint64_t all = (uint64_t)survey->test->compared * survey->test->steps;
    uint64_t right = 0;
    for (uint32_t thread = 0; thread < survey->test->threads; thread++)
        right += record->outcomes[thread];
    return right > all ? 1 : all - right;
}

static json_t *planted(const Survey *survey)
{
    const Plant *plant = &survey->args.plant;
    return json_pack("{sI}", "word", (json_int_t)plant->slot * survey->test->threads + plant->thread);
}

static json_t *evidence(const Survey *survey, const BlockRecord *record)
{
    const SmSighting *seen = &record->sighting;
    if (seen->step == POISON) // the count itself went wrong
        return json_object();
    return json_pack("{sI so* sI so so}", "word", (json_int_t)seen->word, "address",
                     seen->address ? json_hex(seen->address, 12) : NULL, "step", (json_int_t)seen->step,
                     "expected", json_hex(seen->expected, 8), "actual", json_hex(seen->actual, 8));
}

static const SmJudge judge_of_counts = {
    .verb = "read", .noun = "word", .count_wrong = count_wrong, .planted = planted, .evidence = evidence};

static SmTest storage_test(const Run *run, const char *unit, const Kernel *kernel, uint64_t bytes)
{
    const bool registers = kernel == &store_registers;
    const uint32_t words = (uint32_t)(bytes / sizeof(uint32_t)), reads = registers ? 1 : READS_PER_STEP;
    return (SmTest){.unit = unit,
                    .lacking = sm_lacking(run, 0),
                    .kernel = kernel,
                    .judge = &judge_of_counts,
                    .threads = registers ? REGISTER_THREADS : SM_MOST_THREADS,
                    .shared_bytes = kernel == &store_shared ? (uint32_t)bytes : 0,
                    .steps = 2 * (uint32_t)run_integer(run, "patterns"),
                    .places = words,
                    .compared = words * reads,
                    .operations = words * (reads + 1),
                    .value_bytes = sizeof(uint32_t)};
}

static int run_sm_memory(Run *run)
{
    const DeviceInfo *info = &run->device->info;
    const uint64_t l1_bytes = info->shared_bytes_per_sm + L1_BEYOND_SHARED;
    const uint64_t l2_bytes = roundup(divide_up(info->l2_bytes, info->sm_count), LINE_BYTES);
    SmTest tests[] = {
        storage_test(run, "register", &store_registers, sizeof(uint32_t) * REGISTER_THREADS * HELD_REGISTERS),
        storage_test(run, "shared memory", &store_shared, info->shared_bytes_per_block),
        storage_test(run, "L1", &store_l1, l1_bytes),
        storage_test(run, "L2", &store_l2, l2_bytes),
    };
    void *buffer = run_allocate(run, MEMORY_DEVICE, MAX(l1_bytes, l2_bytes) * info->sm_count);
    json_t *sizes = json_object();
    for (SmTest *test = tests; test < tests + ARRAY_LENGTH(tests); test++) {
        test->buffer = buffer;
        if (!test->lacking)
            json_object_set_new(sizes, test->unit, json_integer((json_int_t)test->places * test->value_bytes));
    }
    report_detail(&run->report, "bytes_per_sm", sizes);
    return sm_sweep(run, (SmRound){tests, ARRAY_LENGTH(tests)});
}

static const Param params[] = {
    {"patterns", "How many patterns to write in a round, not counting their inverses", PARAM_INTEGER, 16, 3,
     256},
    DURATION_PARAM(0),
    {0},
};

const Check check_sm_memory = {
    .name = "sm_memory",
    .description = "Writes and reads patterns in every SM's registers, shared memory and L1, and in L2",
    .params = params,
    .faults = COMMON_FAULTS,
    .aims_at_sm = true,
    .intrusive = true,
    .run = run_sm_memory,
};
