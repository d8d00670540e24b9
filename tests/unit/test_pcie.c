#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/device/link.h"
#include "tests/unit/check_harness.h"

static void test_emulated_device_has_no_link(void **state)
{
    AUTO_JSON result = TRIAL("pcie");
    assert_skipped(result, "unsupported");
}

// The check's logic needs only copies, so a device that does not say it is emulated can run it.
static void test_faults_are_traced_to_their_direction(void **state)
{
    static const char *const faults[] = {"{'kind': 'bit_flip'}", "{'kind': 'zero'}", "{'kind': 'lost_write'}"};
    DeviceInfo *info = &trial_rig(0)->device->info;
    info->emulated = false;
    AUTO_JSON clean = TRIAL("pcie", "{'bytes': 70001}");
    assert_status(clean, "pass");
    assert_fault_shows((Trial){"pcie", "{'bytes': 70001}"}, FAULT_LOST_LAUNCH);
    uint64_t to_host = 0;
    for (uint64_t seed = 0; seed < 30; seed++) {
        AUTO_JSON result = TRIAL("pcie", "{'bytes': 70001}", faults[seed % ARRAY_LENGTH(faults)], seed);
        assert_located(result);
        assert_int_equal(json_get_integer(result, "mismatches"), 1);
        to_host += streq(json_get_text(json_object_get(result, "planted"), "direction"), "to_host");
    }
    assert_in_range(to_host, 1, 29);
    info->emulated = true;
}

// Two whole pieces and a short one, so that the first buffer is used again.
#define THREE_PIECES "{'bytes': 50400000}"
enum { THREE_PIECES_WORDS = 50400000 / 8, PIECE_WORDS = 3 << 20 };

static void test_every_word_of_every_piece_is_compared(void **state)
{
    DeviceInfo *info = &trial_rig(0)->device->info;
    info->emulated = false;
    AUTO_JSON clean = TRIAL("pcie", THREE_PIECES);
    assert_status(clean, "pass");
    // By the GPU after each of four trips, and once by the host.
    assert_int_equal(json_get_integer(clean, "compared"), 5 * THREE_PIECES_WORDS);
    static const int places[] = {PIECE_WORDS, THREE_PIECES_WORDS - 1, THREE_PIECES_WORDS + PIECE_WORDS - 1};
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        AUTO_FREE char *fault = xasprintf("{'kind': 'bit_flip', 'at': %d}", places[i]);
        AUTO_JSON result = TRIAL("pcie", THREE_PIECES, fault);
        assert_located(result);
        assert_int_equal(json_get_integer(result, "mismatches"), 1);
    }
    info->emulated = true;
}

static const DeviceOps *sound_ops;

// Flips a bit of a long copy on its way out, and so flips it again on its way back.
static void copy_and_flip(Device *device, void *to, const void *from, uint64_t bytes)
{
    sound_ops->copy(device, to, from, bytes);
    if (bytes > 8 * MIB)
        ((char *)to)[bytes - 1] ^= 1;
}

static void test_the_host_finds_errors_that_cancel_out(void **state)
{
    Device *device = trial_rig(0)->device;
    DeviceOps ops = *(sound_ops = device->ops);
    ops.copy = copy_and_flip;
    device->ops = &ops;
    device->info.emulated = false;
    AUTO_JSON one_piece = TRIAL("pcie");
    AUTO_JSON three_pieces = TRIAL("pcie", THREE_PIECES);
    device->info.emulated = true;
    device->ops = sound_ops;
    AUTO_JSON place = trial_json("{'direction': 'to_host', 'address': '0x00017ffff8'}");
    assert_true(evidence_names(json_array_get(json_object_get(one_piece, "evidence"), 0), place));
    assert_true(evidence_names(json_array_get(json_object_get(three_pieces, "evidence"), 0), place));
}

static void test_link_from_sysfs(void **state)
{
    static const char *const files[][2] = {{"current_link_speed", "16.0 GT/s PCIe\n"},
                                           {"current_link_width", "8\n"},
                                           {"max_link_speed", "Unknown\n"},
                                           {"max_link_width", "255\n"},
                                           {"numa_node", "1\n"}};
    char devices[] = "/tmp/gpuvet-link-XXXXXX";
    AUTO_FREE char *folder = xasprintf("%s/0000:3b:00.0", mkdtemp(devices));
    assert_int_equal(mkdir(folder, 0700), 0);
    assert_int_equal(chdir(folder), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        FILE *file = must(fopen(files[i][0], "we"));
        fputs(files[i][1], file);
        fclose(file);
    }
    const Link current = link_read(devices, "0000:3B:00.0", "current"),
               most = link_read(devices, "0000:3B:00.0", "max");
    assert_int_equal(current.generation, 4);
    assert_int_equal(link_bytes_per_s(current) / 1e6, 15753);
    assert_int_equal(most.generation + most.width + link_bytes_per_s(most), 0);
    assert_int_equal(link_numa_node(devices, "0000:3B:00.0"), 1);
    assert_int_equal(link_numa_node(devices, "0000:00:00.0"), -1);
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        unlink(files[i][0]);
    assert_int_equal(chdir("/") | rmdir(folder) | rmdir(devices), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_emulated_device_has_no_link),
        cmocka_unit_test(test_faults_are_traced_to_their_direction),
        cmocka_unit_test(test_every_word_of_every_piece_is_compared),
        cmocka_unit_test(test_the_host_finds_errors_that_cancel_out),
        cmocka_unit_test(test_link_from_sysfs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
