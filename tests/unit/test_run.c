// What the framework does for every check, seen through vector_add.
#include "kernels/framework/output.h"
#include "kernels/framework/rate.h"
#include "tests/unit/check_harness.h"

static void test_pass_is_earned(void **state)
{
    assert_passes_and_finds_faults((Trial){"vector_add", .params = "{'elements': 1001}"}, 4);
}

static int refuse(Run *run)
{
    return -ECANCELED;
}

static void test_stop_is_no_pass(void **state)
{
    AUTO_JSON result = TRIAL("vector_add", .checkpoint = refuse);
    assert_skipped(result, "cancelled");
}

static void test_shared_job_takes_half_at_most(void **state)
{
    AUTO_JSON result = TRIAL("vector_add", .params = "{'elements': 12000000}", .share = true);
    assert_skipped(result, "busy");
}

static int stop_and_go_on(Run *run)
{
    run_wait(run);
    output_fetch(run, output_poisoned(run, "late", TILE_WORDS, tile_of_samples(run, 0)));
    return output_compare_all(run);
}

static json_t *result_of(int (*body)(Run *run), int (*checkpoint)(Run *run))
{
    const Check check = {"made_up", .intrusive = true, .run = body};
    Run run = {&check, .rig = trial_rig(0), .fault.kind = FAULT_NONE, .checkpoint = checkpoint};
    run_start(&run);
    run_finish(&run);
    json_t *result = run_result(&run);
    run_dispose(&run);
    assert_int_equal(run.device->status, 0);
    return result;
}

static void test_work_after_a_stop_does_nothing(void **state)
{
    AUTO_JSON result = result_of(stop_and_go_on, refuse);
    assert_skipped(result, "cancelled");
}

static int lack_code(Run *run)
{
    device_fail(run->device, -ENOPKG, "build it");
    return run_ready(run);
}

static int lack_a_part(Run *run)
{
    run->report.expected = run->report.compared = 1;
    report_not_installed(&run->report, "fp8", "install it");
    return 0;
}

static int lack_a_part_and_doubt(Run *run)
{
    lack_a_part(run);
    report_doubt(&run->report, "an SM is missing");
    return 0;
}

static void assert_outcome(int (*body)(Run *run), const char *status, const char *reason, const char *message)
{
    AUTO_JSON result = result_of(body, trial_go_on);
    const char *given = json_get_text(result, "reason");
    assert_status(result, status);
    assert_string_equal(given ? given : "", reason);
    assert_string_equal(json_get_text(result, "message"), message);
}

static void test_what_is_not_installed_is_named(void **state)
{
    assert_outcome(lack_code, "skipped", "not_installed", "build it");
    assert_outcome(lack_a_part, "warn", "not_installed", "install it");
    assert_outcome(lack_a_part_and_doubt, "warn", "", "an SM is missing");
}

static int take_all_memory(Run *run)
{
    run_allocate(run, MEMORY_DEVICE, device_free_bytes(run->device) - MIB);
    return run_ready(run);
}

static void test_no_check_may_take_the_headroom(void **state)
{
    AUTO_JSON result = result_of(take_all_memory, trial_go_on);
    assert_skipped(result, "busy");
}

static double longest_grace_s;

static int note_grace(Run *run)
{
    longest_grace_s = MAX(longest_grace_s, run->grace_s);
    return run->grace_s > 0 ? -ECANCELED : 0;
}

static int pin_a_gigabyte(Run *run)
{
    run_allocate(run, MEMORY_HOST, 64 * MIB);
    assert_true(longest_grace_s == 0);
    run_allocate(run, MEMORY_HOST, GIB);
    return run_ready(run);
}

static void test_a_long_allocation_is_announced(void **state)
{
    AUTO_JSON result = result_of(pin_a_gigabyte, note_grace);
    assert_skipped(result, "cancelled");
    assert_in_range(longest_grace_s, 10, 11);
}

static const DeviceOps *plain_ops;
static unsigned launches, launches_since_checkpoint;

static void count_launch(Device *device, const Kernel *kernel, Shape shape, const void *args)
{
    const bool is_the_checks = !streq(kernel->file, "tile.cu") && !streq(kernel->file, "output.cu") &&
                               !streq(kernel->file, "fault.cu") && shape.grid[0] > 1;
    launches += is_the_checks;
    launches_since_checkpoint += is_the_checks;
    assert_true(launches_since_checkpoint <= 1);
    plain_ops->launch(device, kernel, shape, args);
}

static int count_from_here(Run *run)
{
    launches_since_checkpoint = 0;
    return 0;
}

static void test_large_launches_go_in_slices_with_a_checkpoint_between(void **state)
{
    static const char *const cases[][2] = {
        {"typecast", "{'elements': 1500001, 'threads': 7}"},
        {"matrix_copy", "{'rows': 1511, 'columns': 1601}"},
        {"atomics", "{'grid_x': 41, 'grid_y': 37, 'block_x': 11, 'block_y': 13}"},
        {"vector_add", "{'elements': 2500001}"},
        {"nested_vectors", "{'vectors': 101, 'boxes': 7001, 'uneven': true}"},
    };
    Device *device = trial_rig(0)->device;
    DeviceOps ops = *(plain_ops = device->ops);
    ops.launch = count_launch;
    device->ops = &ops;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        launches = 0;
        AUTO_JSON result = TRIAL(cases[i][0], cases[i][1], .checkpoint = count_from_here);
        assert_status(result, "pass");
        assert_true(launches >= 3);
    }
    device->ops = plain_ops;
}

static bool is_judged(Rate rate)
{
    Run run = {.device = &(Device){0}};
    report_begin(&run.report, false);
    rate_report(&run, "rate", (Rate){1, 1});
    rate_report(&run, "rate", rate);
    const bool judged = json_object_get(json_object_get(run.report.fields, "rates"), "rate");
    assert_true(json_get_number(json_object_get(run.report.fields, "metrics"), "rate") > 1);
    report_dispose(&run.report);
    return judged;
}

// A healthy GPU's copy of 4 KiB has waited 0.8 ms for its engine.
static void test_brief_work_is_not_judged(void **state)
{
    assert_false(is_judged((Rate){4096, 0.0008, 63e9, 0.3}));
    assert_false(is_judged((Rate){4096, 5e-6}));
    assert_true(is_judged((Rate){4096, 0.04, 63e9, 0.3}));
    assert_true(is_judged((Rate){22 << 20, 0.0004, 63e9, 0.3}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pass_is_earned),
        cmocka_unit_test(test_stop_is_no_pass),
        cmocka_unit_test(test_work_after_a_stop_does_nothing),
        cmocka_unit_test(test_what_is_not_installed_is_named),
        cmocka_unit_test(test_no_check_may_take_the_headroom),
        cmocka_unit_test(test_a_long_allocation_is_announced),
        cmocka_unit_test(test_large_launches_go_in_slices_with_a_checkpoint_between),
        cmocka_unit_test(test_brief_work_is_not_judged),
        cmocka_unit_test(test_shared_job_takes_half_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
