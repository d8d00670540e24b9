#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/peers/path.h"
#include "tests/unit/check_harness.h"

#define SMALL "{'bytes': 8192}"

// Each device's status, by its first letter.
static void assert_statuses(const json_t *results, const char *expected)
{
    char letters[TRIAL_MAX_DEVICES + 1] = "";
    JSON_EACH (result, results)
        letters[result_at] = *json_get_text(result, "status");
    assert_result(results, streq(letters, expected), expected);
}

static void assert_blames(const json_t *results, const char *culprit, const char *message)
{
    const json_t *first = json_array_get(results, 0);
    assert_string_equal(json_string_value(result_metric(first, "blame")), culprit);
    assert_string_equal(json_get_text(first, "message"), message);
}

static void test_one_gpu_needs_the_loopback(void **state)
{
    AUTO_JSON result = TRIAL("p2p");
    assert_skipped(result, "unsupported");
    AUTO_JSON passed = TRIAL("p2p", "{'bytes': 50001, 'loopback': 1}");
    assert_status(passed, "pass");
    AUTO_JSON failed = TRIAL("p2p", "{'bytes': 50001, 'loopback': 1}", "{'kind': 'zero'}");
    assert_located(failed);
}

static void test_every_link_is_verified_and_timed(void **state)
{
    AUTO_JSON results = trial_run_all((Trial){"p2p", "{'bytes': 32768}", .devices = 8});
    assert_statuses(results, "pppppppp");
    const int copy = 4096, slice = 512, own = copy + 7 * 2 * slice, from_each = 3 * copy + 4 * slice;
    JSON_EACH (result, results) {
        assert_int_equal(json_get_integer(result, "compared"), own + 7 * from_each);
        assert_int_equal(json_object_size(result_metric(result, "from_bytes_per_s")), 7);
    }
}

static void test_each_fault_is_found_in_each_way(void **state)
{
    static const char *const ways[] = {"copy", "copy", "load", "store", "atomic"};
    for (size_t i = 0; i < ARRAY_LENGTH(ways); i++) {
        for (const char *const *kind = (const char *const[]){"bit_flip", "zero", "lost_write", NULL}; *kind;
             kind++) {
            AUTO_FREE char *inject = xasprintf("{'kind': '%s', 'at': %zu}", *kind, i * 512 + 511);
            AUTO_JSON results = trial_run_all((Trial){"p2p", SMALL, inject, i, .devices = 3});
            assert_statuses(results, "fpp");
            assert_located(json_array_get(results, 0));
            assert_string_equal(json_get_text(json_object_get(json_array_get(results, 0), "planted"), "way"),
                                ways[i]);
        }
    }
}

static void test_one_bad_link_is_put_on_its_receiver(void **state)
{
    AUTO_JSON results = trial_run_all((Trial){"p2p", SMALL, "{'kind': 'bit_flip', 'peer': 2}", .devices = 4});
    assert_statuses(results, "fppp");
    assert_blames(results, "link",
                  "1 wrong word came from GPU 2 to GPU 0, and the fault came back in a replay; only this link "
                  "is affected");
    assert_string_equal(json_get_text(json_array_get(results, 0), "peer"), "EMU-2");
}

static void test_bad_links_that_share_a_gpu_are_put_on_it(void **state)
{
    AUTO_JSON results =
        trial_run_all((Trial){"p2p", SMALL, "{'kind': 'bit_flip', 'peer': 'all'}", .devices = 4});
    assert_statuses(results, "fppp");
    assert_blames(results, "gpu",
                  "1 wrong word came from GPU 1 to GPU 0, and the fault came back in a replay; all 3 affected "
                  "links are this GPU's");
    assert_null(json_object_get(json_array_get(results, 0), "peer"));
    assert_int_equal(json_get_integer(json_array_get(results, 0), "mismatches"), 3);
}

static void test_a_fault_that_does_not_come_back_only_warns(void **state)
{
    AUTO_JSON results = trial_run_all((Trial){"p2p", SMALL, "{'kind': 'zero', 'once': true}", .devices = 3});
    assert_statuses(results, "wpp");
    assert_blames(
        results, "link",
        "1 wrong word came from GPU 2 to GPU 0, in only one of two tries; only this link is affected");
    assert_int_equal(json_array_size(json_object_get(json_array_get(results, 0), "evidence")), 1);
}

static void test_a_link_is_slow_beside_the_others_or_beside_its_nvlinks(void **state)
{
    AUTO_JSON nearly = trial_run_all((Trial){"p2p", SMALL, "{'kind': 'slow', 'speed': 0.75}", .devices = 4});
    assert_statuses(nearly, "pppp");
    AUTO_JSON once = trial_run_all((Trial){"p2p", SMALL, "{'kind': 'slow', 'once': true}", .devices = 4});
    assert_statuses(once, "pppp");
    AUTO_JSON slow = trial_run_all((Trial){"p2p", SMALL, "{'kind': 'slow', 'speed': 0.5}", .devices = 4});
    assert_statuses(slow, "wppp");
    assert_blames(slow, "link",
                  "slow: copies from GPU 3 to GPU 0 ran at 180 GB/s, and should reach at least 252 GB/s; only "
                  "this link is affected");
    AUTO_JSON alone = TRIAL("p2p", "{'loopback': 1}", "{'kind': 'slow', 'speed': 0.4}");
    assert_status(alone, "warn");
    AUTO_JSON shared = trial_run_all((Trial){"p2p", SMALL, "{'kind': 'slow'}", .devices = 2, .share = true});
    assert_statuses(shared, "sp");
}

// GPUs 0 and 1 have four NVLinks between them, 1 and 2 have one, and 0 and 2 have only PCIe.
#define MESH                                                                                              \
    "[{'link_bytes_per_s': 25e9, 'ends': {'bus-1': 4}}, {'link_bytes_per_s': 25e9, 'ends': {'bus-0': 4, " \
    "'bus-2': 1}}, "                                                                                      \
    "{'link_bytes_per_s': 25e9, 'ends': {'bus-1': 1}}]"

static void test_links_are_compared_only_with_those_of_the_same_path(void **state)
{
    AUTO_JSON results = trial_run_all((Trial){"p2p", SMALL, .devices = 3, .nvlinks = MESH});
    assert_statuses(results, "ppp");
    AUTO_JSON paths = trial_json("{'EMU-1': 'nvlink', 'EMU-2': 'pcie'}");
    assert_true(json_equal(result_metric(json_array_get(results, 0), "path"), paths));
    // PCIe carries no atomics, so its last place is a store.
    AUTO_JSON failed =
        TRIAL("p2p", SMALL, "{'kind': 'zero', 'peer': 2, 'at': 'last'}", .devices = 3, .nvlinks = MESH);
    assert_located(failed);
    assert_string_equal(json_get_text(json_object_get(failed, "planted"), "way"), "store");
}

static void test_no_link_is_blamed_for_a_gpu_that_has_nothing_to_send(void **state)
{
    AUTO_JSON results = trial_run_all((Trial){"p2p", SMALL, "{'kind': 'lost_launch'}", .devices = 2});
    assert_skipped(json_array_get(results, 0), "unavailable");
    assert_skipped(json_array_get(results, 1), "earlier_failure");
    assert_string_equal(json_get_text(json_array_get(results, 1), "message"), "GPU 0 dropped out");
}

static void put(const char *folder, const char *name, const void *bytes, size_t length)
{
    mkdir(folder, 0700);
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    FILE *file = must(fopen(path, "we"));
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

static void test_pcie_is_unsafe_behind_an_iommu_or_acs(void **state)
{
    char devices[] = "/tmp/gpuvet-path-XXXXXX";
    assert_int_equal(chdir(mkdtemp(devices)), 0);
    assert_non_null(strstr(path_pcie_hazard(devices, "root/gpu"), "sysfs does not show it"));
    for (const char *const *folder =
             (const char *const[]){"root", "root/gpu", "root/port", "root/port/gpu", NULL};
         *folder; folder++)
        put(*folder, "class", "0x1", 3);
    assert_null(path_pcie_hazard(devices, "root/gpu"));

    // Error reporting at 0x100, and ACS at 0x148 with only source validation on.
    uint8_t config[4096] = {[0x100] = 0x01, 0x00, 0x81, 0x14, [0x148] = 0x0d, 0x00, 0x01,
                            0x00,           0x1f, 0x00, 0x01};
    put("root/port", "config", config, 64);
    assert_non_null(strstr(path_pcie_hazard(devices, "root/port/gpu"), "only root can see"));
    put("root/port", "config", config, sizeof config);
    assert_null(path_pcie_hazard(devices, "root/port/gpu"));
    config[0x14e] = 0x1d;
    put("root/port", "config", config, sizeof config);
    assert_non_null(strstr(path_pcie_hazard(devices, "root/port/gpu"), "has ACS on"));

    put("root/gpu", "iommu_group", "", 0);
    assert_non_null(strstr(path_pcie_hazard(devices, "root/gpu"), "behind an IOMMU"));
    assert_int_equal(chdir("/") | nftw(devices, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_gpu_needs_the_loopback),
        cmocka_unit_test(test_every_link_is_verified_and_timed),
        cmocka_unit_test(test_each_fault_is_found_in_each_way),
        cmocka_unit_test(test_one_bad_link_is_put_on_its_receiver),
        cmocka_unit_test(test_bad_links_that_share_a_gpu_are_put_on_it),
        cmocka_unit_test(test_a_fault_that_does_not_come_back_only_warns),
        cmocka_unit_test(test_a_link_is_slow_beside_the_others_or_beside_its_nvlinks),
        cmocka_unit_test(test_links_are_compared_only_with_those_of_the_same_path),
        cmocka_unit_test(test_no_link_is_blamed_for_a_gpu_that_has_nothing_to_send),
        cmocka_unit_test(test_pcie_is_unsafe_behind_an_iommu_or_acs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
