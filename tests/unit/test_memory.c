#include <stdlib.h>

#include "kernels/memtest/march.h"
#include "tests/unit/check_harness.h"

static const json_t *first_evidence(const json_t *result)
{
    return json_array_get(json_object_get(result, "evidence"), 0);
}

static void test_every_pattern_finds_every_fault(void **state)
{
    for (size_t i = 0; pattern_names[i]; i++) {
        AUTO_FREE char *params =
            xasprintf("{'bytes': 100001, 'patterns': '%s', 'hold_s': 0}", pattern_names[i]);
        assert_passes_and_finds_faults((Trial){"memory", params}, 8);
    }
}

static void test_least_memory(void **state)
{
    assert_passes_and_finds_faults((Trial){"memory", "{'bytes': 1}"}, 16);
}

// At this size the memory is in two allocations.
static void test_addresses_run_on_through_the_allocations(void **state)
{
    assert_passes_and_finds_faults((Trial){"memory", "{'bytes': 26000000}"}, 1);
    AUTO_JSON last = TRIAL("memory", "{'bytes': 26000000}", "{'kind': 'alias', 'at': 'last'}");
    assert_int_equal(json_get_u64(first_evidence(last), "address"), 26000000 - 8);
    assert_true(json_get_u64(first_evidence(last), "second_read") ==
                json_get_u64(first_evidence(last), "actual"));
}

static const DeviceOps *sound_ops;
static void *shared_cells;

// Gives every region the same cells.
static void *allocate_aliased(Device *device, Memory where, uint64_t bytes)
{
    return bytes > MIB && where == MEMORY_DEVICE ? shared_cells : sound_ops->allocate(device, where, bytes);
}

static void free_aliased(Device *device, Memory where, void *memory)
{
    if (memory != shared_cells)
        sound_ops->free(device, where, memory);
}

// Each region passes its first sweeps before the next is written, so only the later sweeps can see this.
static void test_an_alias_between_regions_is_found(void **state)
{
    Device *device = trial_rig(0)->device;
    shared_cells = xcalloc(12, MIB);
    DeviceOps ops = *(sound_ops = device->ops);
    ops.allocate = allocate_aliased;
    ops.free = free_aliased;
    device->ops = &ops;
    AUTO_JSON result = TRIAL("memory", "{'bytes': 25165824}");
    device->ops = sound_ops;
    free(shared_cells);
    assert_status(result, "fail");
    assert_int_equal(json_get_integer(first_evidence(result), "sweep"), 3);
}

static uint64_t free_at_first_comparison;

static int note_free_memory(Run *run)
{
    free_at_first_comparison = device_free_bytes(run->device);
    return run->report.compared > 0 ? -ECANCELED : 0;
}

static void test_march_starts_before_it_has_all_memory(void **state)
{
    AUTO_JSON result = TRIAL("memory", .checkpoint = note_free_memory);
    assert_skipped(result, "cancelled");
    assert_true(free_at_first_comparison > 192 * MIB);
}

static size_t most_regions;
static bool spoiled;

// Once the march has begun to free its regions, flips a bit in the one that it comes to last.
static int spoil_the_last_region(Run *run)
{
    if (run->allocation_count < most_regions && !spoiled) {
        *(uint64_t *)run->allocations[0].memory ^= 1;
        spoiled = true;
    }
    most_regions = MAX(most_regions, run->allocation_count);
    return 0;
}

static void test_a_fault_after_regions_were_freed_is_found_and_replayed(void **state)
{
    AUTO_JSON result = TRIAL("memory", "{'bytes': 40000000}", .checkpoint = spoil_the_last_region);
    assert_status(result, "fail");
    assert_int_equal(json_get_integer(first_evidence(result), "sweep"), 4);
    assert_string_equal(json_string_value(result_metric(result, "fault_follows")), "nothing");
}

static unsigned timings;

// The first of two regions takes 1 s in every sweep, and the second 3 s. The march visits them in this order.
static double time_regions_unevenly(Device *device, unsigned first, unsigned second)
{
    static const double seconds[] = {1, 1, 1, 3, 3, 3, 3, 1, 3, 3, 1, 1};
    return seconds[timings++ % ARRAY_LENGTH(seconds)];
}

static void test_a_slow_region_lowers_only_the_rate_of_whole_sweeps(void **state)
{
    Device *device = trial_rig(0)->device;
    DeviceOps ops = *(sound_ops = device->ops);
    ops.seconds_between = time_regions_unevenly;
    device->ops = &ops;
    AUTO_JSON result = TRIAL("memory", "{'bytes': 25165824}");
    device->ops = sound_ops;
    // Six sweeps make ten accesses to each byte.
    assert_int_equal(json_number_value(result_metric(result, "bandwidth_bytes_per_s")),
                     10 * 25165824 / (6 * 2));
    assert_int_equal(json_number_value(result_metric(result, "whole_sweep_bytes_per_s")),
                     10 * 25165824 / (6 * 4));
}

static void test_march_reads_each_word_five_times(void **state)
{
    AUTO_JSON result = TRIAL("memory", "{'bytes': 49184}");
    assert_int_equal(json_get_integer(result, "compared"), 5 * 49184 / 8);
    assert_int_equal(json_integer_value(result_metric(result, "bytes_tested")), 49184);
    assert_non_null(
        json_object_get(json_object_get(json_object_get(result, "coverage"), "left_out"), "other_memory"));
}

static void test_takes_all_but_the_headroom(void **state)
{
    AUTO_JSON result = TRIAL("memory");
    assert_status(result, "pass");
    assert_int_equal(json_integer_value(result_metric(result, "bytes_tested")), 236 * MIB);
}

static void test_taken_memory_is_busy_unless_shared(void **state)
{
    Device *device = trial_rig(0)->device;
    void *tenant = device_allocate(device, MEMORY_DEVICE, 200 * MIB);
    AUTO_JSON alone = TRIAL("memory");
    AUTO_JSON shared = TRIAL("memory", .share = true);
    device_free(device, MEMORY_DEVICE, tenant);
    assert_skipped(alone, "busy");
    assert_status(shared, "pass");
    assert_int_equal(json_integer_value(result_metric(shared, "bytes_tested")), 18 * MIB);
}

static void test_evidence_at_both_ends(void **state)
{
    AUTO_JSON first = TRIAL("memory", "{'bytes': 4194304}", "{'kind': 'bit_flip', 'at': 0}");
    assert_string_equal(json_get_text(first_evidence(first), "address"), "0x0000000000");

    AUTO_JSON last = TRIAL("memory", "{'bytes': 4194304}", "{'kind': 'bit_flip', 'bit': 63, 'at': 'last'}");
    const json_t *evidence = first_evidence(last);
    AUTO_JSON bits = trial_json("{'63': 1}");
    assert_string_equal(json_get_text(evidence, "address"), "0x00003ffff8");
    assert_true((json_get_u64(evidence, "expected") ^ json_get_u64(evidence, "actual")) == 1ULL << 63);
    assert_true(json_get_u64(evidence, "second_read") == json_get_u64(evidence, "actual"));
    assert_true(json_equal(result_metric(last, "wrong_bits"), bits));
}

static void test_replay_adds_only_what_the_fault_follows(void **state)
{
    AUTO_JSON lasting = TRIAL("memory", "{'bytes': 65536}", "{'kind': 'zero'}");
    AUTO_JSON passing = TRIAL("memory", "{'bytes': 65536}", "{'kind': 'zero', 'once': true}");
    assert_string_equal(json_string_value(result_metric(lasting, "fault_follows")), "address");
    assert_string_equal(json_string_value(result_metric(passing, "fault_follows")), "nothing");
    assert_int_equal(json_get_integer(lasting, "mismatches"), 1);
    assert_located(passing);
}

static void test_blame(void **state)
{
    const Findings first = {.wrong = 1, .sightings = {{.word = 10, .sm = 5}}};
    assert_string_equal(march_blame(&first, &(Findings){.wrong = 1, .sightings = {{.word = 99, .sm = 5}}}),
                        "sm");
    assert_string_equal(march_blame(&first, &(Findings){.wrong = 1, .sightings = {{.word = 10, .sm = 6}}}),
                        "address");
    assert_string_equal(march_blame(&first, &(Findings){.wrong = 1, .sightings = {{.word = 99, .sm = 6}}}),
                        "unclear");
}

static int stop_while_holding(Run *run)
{
    return run_elapsed(run) > 0.03 ? -ECANCELED : 0;
}

static void test_retention_can_be_stopped(void **state)
{
    AUTO_JSON result = TRIAL("memory", "{'bytes': 64, 'patterns': 'retention', 'hold_s': 3600}",
                             .checkpoint = stop_while_holding);
    assert_skipped(result, "cancelled");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_pattern_finds_every_fault),
        cmocka_unit_test(test_least_memory),
        cmocka_unit_test(test_addresses_run_on_through_the_allocations),
        cmocka_unit_test(test_an_alias_between_regions_is_found),
        cmocka_unit_test(test_march_starts_before_it_has_all_memory),
        cmocka_unit_test(test_a_fault_after_regions_were_freed_is_found_and_replayed),
        cmocka_unit_test(test_a_slow_region_lowers_only_the_rate_of_whole_sweeps),
        cmocka_unit_test(test_march_reads_each_word_five_times),
        cmocka_unit_test(test_takes_all_but_the_headroom),
        cmocka_unit_test(test_taken_memory_is_busy_unless_shared),
        cmocka_unit_test(test_evidence_at_both_ends),
        cmocka_unit_test(test_replay_adds_only_what_the_fault_follows),
        cmocka_unit_test(test_blame),
        cmocka_unit_test(test_retention_can_be_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
