// Verdicts and summaries.
#include "daemon/jobs/step.h"
#include "daemon/jobs/verdict.h"
#include "tests/unit/check_harness.h"

static Result pass = {"a", CHECK_PASS, SKIP_NONE}, warn = {"b", CHECK_WARN, SKIP_NONE, "slow"},
              wrong = {"c", CHECK_FAIL, SKIP_NONE, "wrong"}, busy = {"d", CHECK_SKIPPED, SKIP_BUSY, "why"},
              unsupported = {"d", CHECK_SKIPPED, SKIP_UNSUPPORTED, "why"},
              lacking = {"gemm", CHECK_SKIPPED, SKIP_NOT_INSTALLED, "install it"};

enum { CHECKS = 2 };

// A job of two checks on up to two GPUs, whose results are given.
typedef struct Staged {
    Node node;
    Gpu gpu;
    Job job;
    Task tasks[2];
    Step steps[2][CHECKS];
} Staged;

static void stage(Staged *staged, Result *const results[][CHECKS], size_t gpus)
{
    *staged = (Staged){
        .job = {.node = &staged->node, .request.count = CHECKS, .tasks = staged->tasks, .task_count = gpus}};
    for (size_t gpu = 0; gpu < gpus; gpu++) {
        staged->tasks[gpu] =
            (Task){&staged->job, .gpu = &staged->gpu, .index = 3 * (int)gpu, .steps = staged->steps[gpu]};
        for (size_t i = 0; i < CHECKS; i++)
            staged->steps[gpu][i].result = results[gpu][i];
    }
}

static void a_device_has_its_worst_checks_verdict(void **state)
{
    static const struct {
        Result *results[CHECKS];
        Verdict verdict, of_findings;
    } cases[] = {
        {{&pass}, VERDICT_PASS},
        {{NULL}, VERDICT_INCONCLUSIVE},
        {{&pass, &warn}, VERDICT_WARN},
        {{&warn, &busy}, VERDICT_INCONCLUSIVE},
        {{&wrong, &busy}, VERDICT_FAIL},
        {{&unsupported}, VERDICT_INCONCLUSIVE},
        {{&unsupported, &pass}, VERDICT_PASS},
        {{&pass, &lacking}, VERDICT_WARN},
        {{&lacking}, VERDICT_INCONCLUSIVE},
        {{&pass}, VERDICT_WARN, VERDICT_WARN},
        {{&busy}, VERDICT_FAIL, VERDICT_FAIL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        Staged staged;
        stage(&staged, &cases[i].results, 1);
        staged.tasks->objections.verdict = cases[i].of_findings;
        assert_int_equal(verdict_of_task(staged.tasks, NULL), cases[i].verdict);
    }
}

static void the_summary_names_the_first_of_the_worst(void **state)
{
    static const struct {
        size_t gpus;
        Result *results[2][CHECKS];
        const char *summary;
        Objections of_node;
    } cases[] = {
        {2, {{&pass}, {&pass}}, "1 check passed on 2 GPUs"},
        {2, {{&warn}, {&pass, &wrong}}, "GPU 3: c: wrong"},
        {2, {{&wrong}, {&wrong}}, "GPU 0: c: wrong (and 1 more GPU)"},
        {1, {{&busy}}, "GPU 0: d skipped (busy): why"},
        {1, {{&pass, &unsupported}}, "1 check passed on 1 GPU; left out: d"},
        {1, {{&pass, &lacking}}, "GPU 0: gemm skipped (not_installed): install it; left out: gemm"},
        {0, {{NULL}}, "no GPU to test: no driver"},
        {0, {{NULL}}, "gpus_missing: 0 of 8", {NULL, VERDICT_FAIL, "gpus_missing: 0 of 8"}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        Staged staged;
        AUTO_BUFFER summary = {0};
        stage(&staged, cases[i].results, cases[i].gpus);
        staged.node.discovery.trouble = (Error){"no driver"};
        staged.job.objections = cases[i].of_node;
        verdict_of_job(&staged.job, &summary);
        assert_string_equal(summary.data, cases[i].summary);
    }
}

static Result *read_result(const char *members)
{
    AUTO_JSON entry =
        trial_json("{'name': 'burn', 'compared': 7, 'mismatches': 0, 'duration_ms': 1, 'metrics': {}}");
    json_object_update_new(entry, trial_json(members));
    return result_read(entry, "burn");
}

static void a_result_that_makes_no_sense_is_not_read(void **state)
{
    assert_null(read_result("{'status': 'splendid'}"));
    assert_null(read_result("{'status': 'pass', 'mismatches': 1}"));
    assert_null(read_result("{'status': 'pass', 'name': 'gemm'}"));
    assert_null(read_result("{'status': 'skipped', 'reason': 'tired'}"));
}

static void a_skip_keeps_what_was_measured_and_never_hides_a_failure(void **state)
{
    Staged staged;
    stage(&staged, (Result *const[][CHECKS]){{NULL}}, 1);
    const PlannedCheck kernel = {check_find("kernel"), .is_foreign = true};
    PlannedCheck plan[CHECKS] = {kernel, kernel};
    Step *steps = staged.steps[0];
    staged.job.request.plan = plan;
    steps[0].partial = read_result("{'status': 'pass', 'rates': {}}");
    steps[1].partial = read_result("{'status': 'fail', 'mismatches': 2, 'message': 'wrong'}");
    step_skip_pending(staged.tasks, SKIP_TIMEOUT, "late");
    AUTO_JSON skipped = result_document(steps[0].result);
    assert_skipped(skipped, "timeout");
    assert_int_equal(json_get_integer(skipped, "compared"), 7);
    assert_null(json_object_get(skipped, "rates"));
    assert_int_equal(steps[1].result->status, CHECK_FAIL);
    assert_string_equal(steps[1].result->message, "wrong");
    for (size_t i = 0; i < CHECKS; i++)
        result_replace(&steps[i].result, NULL);
}

static void a_series_of_two_days_is_bounded_and_even(void **state)
{
    Series series = {0};
    for (int tenths = 0; tenths < 48 * 36000; tenths++)
        series_offer(&series, tenths / 10.0, NULL, &(Sample){.power_watts = {700, true}});
    AUTO_JSON points = series.points;
    const size_t count = json_array_size(points);
    assert_in_range(count, SERIES_MAX_POINTS / 2, SERIES_MAX_POINTS);
    for (size_t i = 1; i < count; i++)
        assert_true(json_get_number(json_array_get(points, i), "time_s") -
                        json_get_number(json_array_get(points, i - 1), "time_s") <
                    2 * series.every_s);
    assert_true(json_get_number(json_array_get(points, count - 1), "time_s") > 48 * 3600 - 2 * series.every_s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_has_its_worst_checks_verdict),
        cmocka_unit_test(the_summary_names_the_first_of_the_worst),
        cmocka_unit_test(a_result_that_makes_no_sense_is_not_read),
        cmocka_unit_test(a_skip_keeps_what_was_measured_and_never_hides_a_failure),
        cmocka_unit_test(a_series_of_two_days_is_bounded_and_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
