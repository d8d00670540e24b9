#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/words.h"

static void rates_read_as_in_a_data_sheet(void **state)
{
    static const struct {
        const char *rate;
        double value;
        const char *name, *amount;
    } cases[] = {
        {"fp64_ops_per_s", 60.64e12, "FP64", "60.6 TFLOP/s"},
        {"fp64_ops_per_s", 0.6e12, "FP64", "0.6 TFLOP/s"},
        {"bf16_ops_per_s", 1e9, "BF16", "1 GFLOP/s"},
        {"fp8_ops_per_s", 1540.4e12, "FP8", "1540 TFLOP/s"},
        {"int8_ops_per_s", 1181e12, "INT8", "1181 TOP/s"},
        {"tensor_ops_per_s", 99.97e12, "tensor", "100 TFLOP/s"},
        {"bandwidth_bytes_per_s", 3081e9, "bandwidth", "3081 GB/s"},
        {"to_host_bytes_per_s", 0, "to host", "0 B/s"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        assert_string_equal(words_of_rate_name(cases[i].rate).text, cases[i].name);
        assert_string_equal(words_of_rate(cases[i].rate, cases[i].value).text, cases[i].amount);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(rates_read_as_in_a_data_sheet)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
