// The trend of a GPU's rates, over a made-up year.
#include "daemon/node/record.h"
#include "tests/unit/check_harness.h"

static const json_t *points_of(const json_t *document)
{
    return json_object_get(json_array_get(json_object_get(document, "trends"), 0), "points");
}

static void a_trend_covers_the_whole_life_in_little_room(void **state)
{
    CLEANUP(record_dispose) Record record;
    record_load(&record, NULL);
    const int hours = 365 * 24;
    for (int hour = 0; hour <= hours; hour++)
        record_add_rate(&record, "gemm", "fp64_ops_per_s", "one way", 20000 * DAY + hour * HOUR, hour);
    AUTO_JSON saved = record_save(&record);
    record_dispose(&record);
    record_load(&record, saved);

    AUTO_JSON document = record_document(&record);
    assert_int_equal(json_array_size(points_of(document)), 24);
    int64_t before = 0;
    JSON_EACH (point, points_of(document)) {
        assert_in_range(json_get_integer(point, "value") - before, point_at > 0, point_at > 0 ? hours / 8 : 0);
        before = json_get_integer(point, "value");
    }
    assert_int_equal(before, hours);

    record_add_rate(&record, "gemm", "fp64_ops_per_s", "another way", 30000 * DAY, 1);
    json_replace(&document, record_document(&record));
    assert_int_equal(json_array_size(points_of(document)), 1);
}

static void a_stored_record_is_read_and_saved_as_it_was(void **state)
{
    AUTO_JSON stored =
        trial_json("{'verified_us': 7, 'trends': {'gemm.fp64_ops_per_s': {'check': 'gemm',"
                   " 'rate': 'fp64_ops_per_s', 'way': 'w', 'points': [[1700000000, 2.5], [1700000060, 3]]}},"
                   " 'last_runs': {'gemm': {'at_us': 9, 'seconds': 2, 'failed': true, 'rates': {'r': 1}},"
                   "               'from_a_later_release': {'at_us': 9}}}");
    CLEANUP(record_dispose) Record record;
    record_load(&record, stored);
    AUTO_JSON saved = record_save(&record);
    assert_true(json_equal(json_object_get(saved, "trends"), json_object_get(stored, "trends")));
    assert_int_equal(record.verified_at, 7);
    const LastRun *run = record_last_run(&record, check_find("gemm"));
    assert_true(run->at != 0 && run->failed && run->seconds == 2);
    assert_int_equal(json_get_integer(run->rates, "r"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_trend_covers_the_whole_life_in_little_room),
                                       cmocka_unit_test(a_stored_record_is_read_and_saved_as_it_was)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
