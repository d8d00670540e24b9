// How findings latch and end.
#include "tests/unit/test_health.h"

static void find(const char *code, const char *subject, const char *job)
{
    health_raise(health, moment, code, subject, job, "seen in %s", job ? job : "no job");
}

static void take_xid(unsigned code, XidClass xid_class, bool drill)
{
    health_take_xid(health, moment, &(Xid){.code = code}, xid_class, drill);
}

static json_int_t count_of(const char *code)
{
    return json_get_integer(health_xid_counts(health), code);
}

static void a_wrong_result_outlasts_everything_but_a_clear(void **state)
{
    CheckRun *run = run_of("memory", "{}");
    run->job = "job 1";
    health_run_failed(health, moment, run, "wrong_result", NULL, "1 wrong word");
    run->job = "job 2";
    health_run_failed(health, moment, run, "wrong_result", NULL, "2 wrong words");
    reset_gpu();
    restart("second boot");
    pass_time(400 * DAY);
    take("{}", false);
    pass("memory", "{}");
    health_gate_passed(health);
    assert_worst_has("job", "job 1");
    assert_worst_has("action", "drain");
    assert_worst_has("since", "2024-10-04T00:00:00.000Z");
    assert_int_equal(health_clear(health, "crash"), 0);
    assert_int_equal(health_clear(health, "wrong_result"), 1);
    assert_int_equal(health_severity(health), SEVERITY_NONE);
    assert_heard("raised wrong_result, cleared wrong_result");
}

static void a_gpu_is_back_when_it_answers_and_passes(void **state)
{
    take("{}", false);
    find("driver_hang", NULL, NULL);
    pass("atomics", "{}");
    assert_standing("driver_hang");
    take("{}", false);
    assert_standing("");

    find("gpu_missing", NULL, NULL);
    restart("second boot");
    take("{}", false);
    assert_standing("gpu_missing");
    pass("atomics", "{}");
    assert_standing("");

    find("driver_hang", NULL, NULL);
    take("{\"mig_enabled\": true}", false);
    assert_standing("");
}

static void findings_are_listed_worst_first(void **state)
{
    find("xid_warning", "63", NULL);
    find("store_damaged", NULL, NULL);
    assert_int_equal(health_severity(health), SEVERITY_UNKNOWN);
    find("gpus_missing", NULL, NULL);
    assert_standing("gpus_missing, store_damaged, xid_warning/63");
    health_end(health, "gpus_missing", NULL);
    assert_standing("store_damaged, xid_warning/63");
    assert_int_equal(health_clear(health, NULL), 2);
    assert_true(name_index(health_codes(), "power_brake") > 0);
}

static void a_message_with_bad_bytes_is_kept(void **state)
{
    find("driver_hang", NULL, "\xff");
    restart("first boot");
    assert_worst_has("message", "seen in ?");
}

static void application_xids_and_drills_are_only_counted(void **state)
{
    take_xid(31, XID_APPLICATION, false);
    take_xid(31, XID_APPLICATION, true);
    take_xid(44, XID_LOOK, true);
    assert_standing("");
    assert_int_equal(count_of("31"), 2);
    take_xid(48, XID_RESET, true);
    assert_standing("xid_reset/48");
    restart("first boot");
    assert_int_equal(count_of("31"), 2);
    restart("second boot");
    assert_int_equal(count_of("31"), 0);
}

static void no_drill_excuses_a_memory_xid(void **state)
{
    take_xid(63, XID_LOOK, true);
    take_xid(92, XID_LOOK, true);
    health_take_xid(health, moment, &(Xid){45, .cause = 94}, XID_LOOK, true);
    assert_standing("xid_warning/63, xid_warning/92, xid_warning/94");
    assert_int_equal(count_of("45"), 1);
}

static void corrected_pcie_errors_count_by_the_time_that_they_were_logged(void **state)
{
    for (int i = 0; i < 5000; i++)
        health_take_pcie_error(health, moment, true, i * SECOND);
    assert_standing("");
    for (int i = 0; i < 101; i++)
        health_take_pcie_error(health, moment, true, DAY + i * MILLISECOND);
    health_take_pcie_error(health, moment, false, DAY);
    assert_standing("pcie_errors_logged/corrected, pcie_errors_logged/uncorrected");
    pass_time(DAY);
    assert_standing("");
}

static void a_warning_lasts_a_day_from_the_last_xid(void **state)
{
    take_xid(94, XID_LOOK, false);
    pass_time(20 * HOUR);
    take_xid(94, XID_LOOK, false);
    restart("second boot");
    pass_time(DAY - SECOND);
    assert_int_equal(health_severity(health), SEVERITY_WARN);
    pass_time(SECOND);
    assert_heard("raised xid_warning, ended xid_warning");
}

static void a_reset_needs_a_resume_and_a_gate(void **state)
{
    take_xid(48, XID_RESET, false);
    take_xid(79, XID_REBOOT, false);
    restart("first boot");
    health_gate_passed(health);
    reset_gpu();
    restart("first boot");
    pass("memory", "{}");
    assert_standing("xid_reset/48, xid_reboot/79");
    health_gate_passed(health);
    assert_standing("xid_reboot/79");
}

static void a_reboot_needs_a_gate_too(void **state)
{
    take_xid(48, XID_RESET, false);
    take_xid(79, XID_REBOOT, false);
    restart("second boot");
    restart("second boot");
    pass_time(2 * DAY);
    assert_standing("xid_reset/48, xid_reboot/79");
    health_gate_passed(health);
    assert_standing("");
}

static void an_xid_that_returns_needs_another_remedy(void **state)
{
    take_xid(48, XID_RESET, false);
    reset_gpu();
    take_xid(48, XID_RESET, false);
    health_gate_passed(health);
    restart("second boot");
    take_xid(48, XID_RESET, false);
    health_gate_passed(health);
    assert_heard("raised xid_reset, raised xid_reset, raised xid_reset, repeated xid_reset");
}

static void an_xid_that_returns_while_released_needs_another_release(void **state)
{
    take_xid(119, XID_RESET, false);
    health_released(health);
    restart("first boot");
    take_xid(119, XID_RESET, false);
    restart("first boot");
    health_resumed(health);
    health_gate_passed(health);
    assert_standing("xid_reset/119");
    reset_gpu();
    health_gate_passed(health);
    assert_heard("raised xid_reset, raised xid_reset, ended xid_reset");
}

static void every_finding_says_what_to_do_and_what_ends_it(void **state)
{
    health_set_index(health, 3);
    for (const char *const *code = health_codes(); *code; code++) {
        health_run_failed(health, moment, run_of("memory", "{}"), *code, NULL, "it failed");
        AUTO_JSON document = finding_document(health_first(health));
        assert_true(strlen(json_get_text(document, "advice")) > 20);
        assert_true(strlen(json_get_text(document, "ends")) > 20);
        health_clear(health, NULL);
    }
    take_xid(79, XID_REBOOT, false);
    assert_worst_has("advice", "Reboot the node, then run `gpuvet run gate --devices 3`.");
}

static void the_logs_line_can_worsen_what_nvml_told(void **state)
{
    take_xid(149, XID_LOOK, false);
    health_take_xid_again(health, moment, &(Xid){149, XID_FROM_KERNEL_LOG, .stated = XID_RESET}, XID_RESET,
                          false);
    assert_standing("xid_reset/149, xid_warning/149");
    assert_int_equal(count_of("149"), 1);
    health_clear(health, NULL);
    health_take_xid_again(health, moment, &(Xid){149, XID_FROM_NVML}, XID_LOOK, false);
    health_take_xid_again(health, moment, &(Xid){48, XID_FROM_KERNEL_LOG}, XID_RESET, false);
    assert_standing("");
}

static void a_storm_costs_one_finding(void **state)
{
    for (unsigned i = 0; i < 50000; i++) {
        take_xid(48, XID_RESET, false);
        take_xid(XID_MAX + 1 + i, XID_LOOK, false);
    }
    assert_heard("raised xid_reset, raised xid_warning, repeated xid_warning");
    assert_standing("xid_reset/48, xid_warning/other");
    assert_int_equal(count_of("other"), 50000);
    assert_int_equal(json_object_size(health_xid_counts(health)), 2);
}

// This text is what release 0.1 stores. It must go on loading as it does here.
static void the_stored_form_is_read(void **state)
{
    load("{\"boot_id\": \"a\", \"xid_counts\": {\"48\": 3}, \"most_nvlinks\": "
         "18,"
         " \"findings\": [{\"code\": \"xid_reset\", \"severity\": \"fail\", \"action\": \"reset_gpu\","
         " \"message\": \"m\", \"subject\": \"48\", \"since_us\": 1000000, \"last_us\": 2000000,"
         " \"boot_id\": \"a\", \"resumed\": true}]}",
         "a");
    assert_worst_has("since", "1970-01-01T00:00:01.000Z");
    assert_int_equal(count_of("48"), 3);
    take("{\"nvlinks_up\": 17}", false);
    health_gate_passed(health);
    assert_standing("nvlink_down");
}

static void stored_tallies_and_silences_apply_and_are_saved_as_they_were(void **state)
{
    static const char text[] =
        "{\"tallies\": {\"xid_warning 63\": {\"last_us\": 1728000000000000, \"count\": 4, \"strikes\": 3},"
        "               \"crash\": {\"last_us\": 5, \"count\": 2, \"strikes\": 2}},"
        " \"silences\": [{\"code\": \"xid_warning\", \"subject\": \"63\", \"until_us\": 1728000001000000}]}";
    load(text, "a");
    AUTO_JSON stored = parse(text);
    AUTO_JSON saved = health_save(health);
    JSON_EACH_MEMBER (key, member, stored)
        assert_true(json_equal(json_object_get(saved, key), member));
    take_xid(63, XID_LOOK, false);
    assert_int_equal(health_first(health)->count, 5);
    assert_int_equal(health_severity(health), SEVERITY_NONE);
    pass_time(SECOND);
    assert_int_equal(health_severity(health), SEVERITY_WARN);
}

static void strange_stored_findings_stand_until_cleared(void **state)
{
    load("{\"findings\": [7, {\"code\": \"from_later\", \"severity\": \"fail\", \"action\": \"replace\"}]}",
         "a");
    restart("b");
    health_gate_passed(health);
    assert_standing("from_later, store_damaged");
    assert_worst_has("action", "replace");
    assert_int_equal(health_clear(health, NULL), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(a_wrong_result_outlasts_everything_but_a_clear),
        SCENARIO(a_gpu_is_back_when_it_answers_and_passes),
        SCENARIO(findings_are_listed_worst_first),
        SCENARIO(a_message_with_bad_bytes_is_kept),
        SCENARIO(application_xids_and_drills_are_only_counted),
        SCENARIO(no_drill_excuses_a_memory_xid),
        SCENARIO(corrected_pcie_errors_count_by_the_time_that_they_were_logged),
        SCENARIO(a_warning_lasts_a_day_from_the_last_xid),
        SCENARIO(a_reset_needs_a_resume_and_a_gate),
        SCENARIO(a_reboot_needs_a_gate_too),
        SCENARIO(an_xid_that_returns_needs_another_remedy),
        SCENARIO(an_xid_that_returns_while_released_needs_another_release),
        SCENARIO(every_finding_says_what_to_do_and_what_ends_it),
        SCENARIO(the_logs_line_can_worsen_what_nvml_told),
        SCENARIO(a_storm_costs_one_finding),
        SCENARIO(the_stored_form_is_read),
        SCENARIO(stored_tallies_and_silences_apply_and_are_saved_as_they_were),
        SCENARIO(strange_stored_findings_stand_until_cleared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
