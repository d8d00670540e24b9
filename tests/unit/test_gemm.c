#include <math.h>
#include <stdlib.h>

#include "kernels/gemm/modular.h"
#include "kernels/gemm/operand.h"
#include "kernels/gemm/speed.h"
#include "tests/unit/check_harness.h"

static void test_every_format_finds_every_fault(void **state)
{
    for (Format format = 0; format < FORMATS; format++) {
        AUTO_FREE char *params = xasprintf("{'formats': '%s'}", format_names[format]);
        assert_passes_and_finds_faults((Trial){"gemm", params, .seed = 100 * format}, 4);
    }
}

static void test_all_formats_at_odd_sizes(void **state)
{
    assert_passes_and_finds_faults((Trial){"gemm", "{'rows': 1, 'columns': 131, 'depth': 1}"}, 2);
    AUTO_JSON result = TRIAL("gemm", "{'rows': 17, 'columns': 1, 'depth': 257}");
    assert_status(result, "pass");
    assert_int_equal(json_get_integer(result, "compared"), FORMATS * 4 * 32 * 16);
}

// Low bits leave a fraction, and high ones a whole number that only the signature shows.
static void test_any_bit_is_traced_to_its_element(void **state)
{
    static const Format formats[] = {FORMAT_FP32, FORMAT_FP8, FORMAT_INT8};
    unsigned in_whole_numbers = 0;
    for (unsigned i = 0; i < 32 * ARRAY_LENGTH(formats); i++) {
        AUTO_FREE char *params = xasprintf("{'formats': '%s', 'rows': 16}", format_names[formats[i / 32]]);
        AUTO_FREE char *inject = xasprintf("{'kind': 'bit_flip', 'bit': %u, 'at': %d}", i % 32, 21 * 16 + 3);
        AUTO_JSON result = TRIAL("gemm", params, inject, i);
        const json_t *evidence = json_array_get(json_object_get(result, "evidence"), 0);
        assert_located(result);
        assert_int_equal(json_get_integer(result, "mismatches"), 1);
        assert_int_equal(json_get_integer(evidence, "column"), 21);
        if (!json_object_get(evidence, "expected")) // the CPU cannot predict a sum of real numbers
            continue;
        assert_int_equal(json_get_u64(evidence, "expected") ^ json_get_u64(evidence, "actual"), 1U << i % 32);
        in_whole_numbers++;
    }
    assert_in_range(in_whole_numbers, 32 + 16, 32 + 48);
}

static void test_any_bit_of_a_double_is_traced_to_its_row(void **state)
{
    for (unsigned bit = 0; bit < 4 * 64; bit++) {
        AUTO_FREE char *inject = xasprintf("{'kind': 'bit_flip', 'bit': %u}", bit % 64);
        AUTO_JSON result = TRIAL("gemm", "{'formats': 'fp64', 'rows': 16}", inject, bit);
        assert_located(result);
    }
}

static void test_encodings(void **state)
{
    assert_int_equal(format_encode(FORMAT_FP64, -3), 0xc008000000000000);
    assert_int_equal(format_encode(FORMAT_TF32, 45), 0x42340000);
    assert_int_equal(format_encode(FORMAT_FP16, -255), 0xdbf8);
    assert_int_equal(format_encode(FORMAT_BF16, 255), 0x437f);
    assert_int_equal(format_encode(FORMAT_FP8, -3), 0xc4);
    assert_int_equal(format_encode(FORMAT_INT8, -127), 0x81);
    assert_int_equal(format_encode(FORMAT_FP16, 0), 0);
}

static void test_no_sum_can_be_rounded(void **state)
{
    for (uint32_t depth = 256; depth <= 32768; depth += 256) {
        for (Format format = 0; format < FORMATS; format++) {
            const int64_t largest = operand_largest_value(format, depth);
            const int bits = format == FORMAT_FP64 ? 53 : (format == FORMAT_INT8 ? 31 : 24);
            assert_true(largest >= 4 && largest * largest * depth < (int64_t)1 << bits);
        }
    }
}

static void test_signature_is_the_weighted_sum_of_the_elements(void **state)
{
    enum { LINES = 24, DEPTH = 512 };
    for (Format format = 0; format < FORMATS; format++) {
        Operand operands[2] = {0};
        const uint64_t bytes = operand_recipe_bytes(format, LINES, DEPTH);
        AUTO_FREE char *recipes = xcalloc(2, bytes);
        for (unsigned i = 0; i < 2; i++)
            operand_draw(&operands[i], format, LINES, DEPTH, i, recipes + i * bytes);
        __uint128_t sum = 0;
        for (uint32_t row = 5; row < LINES; row++) {
            for (uint32_t column = 2; column < 9; column++) {
                const __uint128_t weight = (__uint128_t)mod_power(operands[0].base, row - 5) *
                                           mod_power(operands[1].base, column - 2) % PRIME;
                sum +=
                    weight * (PRIME + (uint64_t)operand_dot(&operands[0], row, &operands[1], column)) % PRIME;
            }
        }
        assert_int_equal(operand_signature(&operands[0], (Lines){5, LINES - 5}, &operands[1], (Lines){2, 7}),
                         (uint64_t)(sum % PRIME));
        operand_dispose(&operands[0]);
        operand_dispose(&operands[1]);
    }
}

static void test_real_operands_use_every_bit_of_the_fraction(void **state)
{
    static const struct {
        Format format;
        uint64_t least, most; // 1/8, and the negative number nearest to -2
    } cases[] = {
        {FORMAT_FP64, 0x3fc0000000000000, 0xbfffffffffffffff},
        {FORMAT_FP32, 0x3e0000003e000000, 0xbfffffffbfffffff},
        {FORMAT_FP16, 0x3000300030003000, 0xbfffbfffbfffbfff},
        {FORMAT_BF16, 0x3e003e003e003e00, 0xbfffbfffbfffbfff},
        {FORMAT_FP8, 0x2020202020202020, 0xbfbfbfbfbfbfbfbf},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        uint64_t words[] = {0, UINT64_MAX};
        format_from_random(cases[i].format, words, ARRAY_LENGTH(words));
        assert_int_equal(words[0], cases[i].least);
        assert_int_equal(words[1], cases[i].most);
    }
}

static const DeviceInfo
    h100 = {.name = "NVIDIA H100 80GB HBM3", .architecture = 90, .sm_count = 132, .sm_clock_hz = 1.98e9},
    h800 = {.name = "NVIDIA H800", .architecture = 90, .sm_count = 132, .sm_clock_hz = 1.98e9},
    l4 = {.name = "NVIDIA L4", .architecture = 89, .sm_count = 58, .sm_clock_hz = 2.04e9},
    t4 = {.name = "Tesla T4", .architecture = 75, .sm_count = 40, .sm_clock_hz = 1.59e9},
    unknown = {.architecture = 990, .sm_count = 148, .sm_clock_hz = 2e9};

static double floor_of(const DeviceInfo *info, Format format, Length length, double clock_share)
{
    const Rate rate = speed_rate(info, format, length, (Timing){.clock_share = clock_share});
    return rate.ceiling * rate.floor_share;
}

static void test_floors_suit_the_card(void **state)
{
    // The chip does 62 TFLOP/s in FP64 and 900 in BF16. Half of that is slow, whatever its clock.
    assert_in_range(floor_of(&h100, FORMAT_FP64, LENGTH_QUICK, 0.5), 32e12, 40e12);
    assert_in_range(floor_of(&h100, FORMAT_BF16, LENGTH_QUICK, 1), 450e12, 600e12);
    // By their data sheets an H800 does 1 TFLOP/s in FP64. A T4 at its 70 W sustains about 22 in FP16.
    assert_true(floor_of(&h800, FORMAT_FP64, LENGTH_QUICK, 1) < 0.5e12);
    assert_true(floor_of(&t4, FORMAT_FP16, LENGTH_LONG, 0.4) < 11e12);
    assert_true(floor_of(&l4, FORMAT_FP16, LENGTH_QUICK, 0.5) ==
                floor_of(&l4, FORMAT_FP16, LENGTH_QUICK, 1) / 2);
    assert_true(floor_of(&unknown, FORMAT_FP16, LENGTH_QUICK, 1) == 0);
}

static void test_no_shape_keeps_a_slow_chip_from_answering(void **state)
{
    static const struct {
        const DeviceInfo *info;
        Format format;
        double ops_per_s, longest_s;
    } cases[] = {
        {&h100, FORMAT_FP32, 51e12, 0.015}, {&h100, FORMAT_FP8, 1400e12, 0.015},
        {&h800, FORMAT_FP64, 0.8e12, 0.2},  {&l4, FORMAT_FP64, 0.2e12, 0.2},
        {&t4, FORMAT_FP64, 0.1e12, 0.2},    {&unknown, FORMAT_FP64, 1e12, 0.2},
    };
    static const int sides[] = {16, 5008, 8192, 32768};
    for (size_t i = 0; i < ARRAY_LENGTH(cases) * 64; i++) {
        const int rows = sides[i % 4], columns = sides[i / 4 % 4], depth = roundup(sides[i / 16 % 4], 256);
        AUTO_JSON params = json_pack("{si si si}", "rows", rows, "columns", columns, "depth", depth);
        const Run run = {.params = params, .device = &(Device){.info = *cases[i / 64].info}};
        const Pieces pieces = speed_pieces(&run, cases[i / 64].format, LENGTH_QUICK);
        const double elements = (double)pieces.extent.rows * pieces.extent.columns;
        assert_true(extent_operations(pieces.extent) / cases[i / 64].ops_per_s < cases[i / 64].longest_s);
        assert_true(elements * 4 <= (double)GIB);
        assert_int_equal(pieces.extent.depth, depth);
        assert_in_range(elements * (double)pieces.count, rows * columns, 1.3 * rows * columns);
    }
}

// At about 3 TB/s, against the datasheet's rates.
static void test_a_burn_spends_little_of_its_time_on_filling_and_reading_results(void **state)
{
    static const double ops_per_s[FORMATS] = {67e12, 67e12, 495e12, 989e12, 989e12, 1979e12, 1979e12};
    const Run run = {.device = &(Device){.info = h100}};
    for (Format format = 0; format < FORMATS; format++) {
        const Extent extent = speed_pieces(&run, format, LENGTH_LONG).extent;
        const double moving_s = 2.0 * extent.rows * extent.columns * format_result_bytes(format) / 3e12;
        const double multiplying_s = extent_operations(extent) / ops_per_s[format];
        assert_true(moving_s < (format < FORMAT_FP8 ? 0.05 : 0.1) * multiplying_s);
        assert_in_range(1e6 * multiplying_s, 2000, 5000);
    }
}

static void test_a_large_product_is_verified_whole_in_pieces(void **state)
{
    AUTO_JSON result = TRIAL("gemm", "{'formats': 'bf16', 'rows': 256, 'columns': 256, 'depth': 1024}");
    assert_status(result, "pass");
    assert_int_equal(json_get_integer(result, "compared"), 4 * 256 * 256);
}

// Runs a trial on a device that has these operations in place of its own.
static json_t *trial_with(Trial trial, DeviceOps changes)
{
    Device *device = trial_rig(0)->device;
    const DeviceOps *usual = device->ops;
    DeviceOps changed = *usual;
    changed.plan_product = changes.plan_product;
    changed.multiply = changes.multiply ? changes.multiply : usual->multiply;
    device->ops = &changed;
    json_t *result = trial_run(trial);
    device->ops = usual;
    return result;
}

static bool plan_all_but_fp8(Device *device, const Product *product, Error *why_not)
{
    error_format(why_not, "install a newer one");
    return product->format != FORMAT_FP8;
}

static void test_a_missing_library_is_never_a_pass(void **state)
{
    const DeviceOps older = {.plan_product = plan_all_but_fp8};
    AUTO_JSON all = trial_with((Trial){"gemm"}, older);
    AUTO_JSON alone = trial_with((Trial){"gemm", "{'formats': 'fp8'}"}, older);
    AUTO_JSON burn = trial_with((Trial){"burn", "{'formats': 'fp8, arithmetic', 'duration_s': 0}"}, older);
    const json_t *coverage = json_object_get(all, "coverage");
    assert_status(all, "warn");
    assert_int_equal(json_array_size(json_object_get(coverage, "tested")), FORMATS - 1);
    assert_string_equal(json_get_text(json_object_get(coverage, "left_out"), "fp8"), "install a newer one");
    assert_skipped(alone, "not_installed");
    assert_string_equal(json_get_text(alone, "message"), "install a newer one");
    assert_status(burn, "warn");
    assert_non_null(strstr(json_get_text(burn, "message"), "install a newer one"));
}

static void test_a_format_that_the_chip_lacks_is_unsupported(void **state)
{
    Device *device = trial_rig(0)->device;
    const DeviceInfo usual = device->info;
    device->info = t4;
    AUTO_JSON result = TRIAL("gemm", "{'formats': 'tf32, bf16, fp8'}");
    device->info = usual;
    assert_skipped(result, "unsupported");
}

static unsigned real_products, spoiled_products;

// Rounds the first element the other way, unless it is a whole number, in the products that the mask names.
static void multiply_and_round_badly(Device *device, const Product *product)
{
    product_compute(product);
    const float first = *(float *)product->result;
    if (first != truncf(first) && spoiled_products >> real_products++ & 1)
        *(uint32_t *)product->result ^= 1;
}

// Spoiling both products of a pair spoils two rows, since the second's rows are rotated.
static void test_twins_fail_only_where_the_library_cannot_be_the_cause(void **state)
{
    static const struct {
        int architecture;
        unsigned spoiled;
        const char *status;
    } cases[] = {{0, 0, "pass"},   {0, 1, "fail"},         {0, 2, "fail"},   {0, 0x1f, "fail"},
                 {90, 3, "fail"},  {90, UINT_MAX, "warn"}, {100, 0, "pass"}, {100, 2, "fail"},
                 {100, 3, "warn"}, {100, UINT_MAX, "warn"}};
    DeviceInfo *info = &trial_rig(0)->device->info;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        real_products = 0;
        spoiled_products = cases[i].spoiled;
        info->architecture = cases[i].architecture;
        AUTO_JSON result = trial_with((Trial){"gemm", "{'formats': 'fp32'}"},
                                      (DeviceOps){.multiply = multiply_and_round_badly});
        info->architecture = 0;
        assert_status(result, cases[i].status);
    }
}

static void multiply_nothing_real(Device *device, const Product *product)
{
    const float first = *(const float *)product->left;
    if (first == truncf(first))
        product_compute(product);
}

static void test_twins_that_were_both_lost_do_not_agree(void **state)
{
    AUTO_JSON result =
        trial_with((Trial){"gemm", "{'formats': 'fp32'}"}, (DeviceOps){.multiply = multiply_nothing_real});
    assert_status(result, "fail");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_format_finds_every_fault),
        cmocka_unit_test(test_all_formats_at_odd_sizes),
        cmocka_unit_test(test_any_bit_is_traced_to_its_element),
        cmocka_unit_test(test_any_bit_of_a_double_is_traced_to_its_row),
        cmocka_unit_test(test_encodings),
        cmocka_unit_test(test_no_sum_can_be_rounded),
        cmocka_unit_test(test_signature_is_the_weighted_sum_of_the_elements),
        cmocka_unit_test(test_real_operands_use_every_bit_of_the_fraction),
        cmocka_unit_test(test_floors_suit_the_card),
        cmocka_unit_test(test_no_shape_keeps_a_slow_chip_from_answering),
        cmocka_unit_test(test_a_burn_spends_little_of_its_time_on_filling_and_reading_results),
        cmocka_unit_test(test_a_large_product_is_verified_whole_in_pieces),
        cmocka_unit_test(test_a_missing_library_is_never_a_pass),
        cmocka_unit_test(test_a_format_that_the_chip_lacks_is_unsupported),
        cmocka_unit_test(test_twins_fail_only_where_the_library_cannot_be_the_cause),
        cmocka_unit_test(test_twins_that_were_both_lost_do_not_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
