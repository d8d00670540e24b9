// Whom a collective blames for wrong values, and how it reads its parameters.
#include <netdb.h>

#include "kernels/collective/blame.h"
#include "kernels/collective/root.h"
#include "tests/unit/check_harness.h"

// From "12,,0": receiver 0 got wrong values from ranks 1 and 2, receiver 1 none, and receiver 2 from rank 0.
static json_t *found_of(const char *text)
{
    json_t *all = json_array();
    for (const char *at = text;; at++) {
        json_t *from = json_array();
        for (; *at && *at != ','; at++)
            json_array_append_new(from, json_integer(*at - '0'));
        json_array_append_new(all, json_pack("{si so}", "wrong", (int)json_array_size(from), "from", from));
        if (!*at)
            return all;
    }
}

static void assert_blamed(const char *first_text, const char *replay_text, bool direct, const char *expected)
{
    AUTO_JSON first = found_of(first_text);
    AUTO_JSON replay = found_of(replay_text);
    bool blamed[10];
    const size_t count = blame_ranks(first, replay, direct, blamed);
    AUTO_BUFFER ranks = {0};
    for (size_t rank = 0; rank < json_array_size(first); rank++)
        if (blamed[rank])
            buffer_printf(&ranks, "%zu", rank);
    assert_string_equal(buffer_text(&ranks), expected);
    assert_int_equal(count, strlen(expected));
}

static void direct_paths_that_are_wrong_twice_single_out_their_common_end(void **state)
{
    assert_blamed(",,1,", ",,1,", true, "2");
    assert_blamed("1,,1,1", "1,,1,1", true, "1");
    assert_blamed(",023,,", ",023,,", true, "1");
    assert_blamed("1,0123,1,1", "1,0123,1,1", true, "1");
    assert_blamed("1,0,,", "1,0,,", true, "01");
}

static void paths_that_move_or_are_everywhere_single_out_nobody(void **state)
{
    assert_blamed(",,1,", ",,,", true, "");
    assert_blamed(",,1,", ",,3,", true, "");
    assert_blamed("123,023,013,012", "123,023,013,012", true, "");
    assert_blamed("01,01", "01,01", true, "");
}

static void relayed_values_single_out_only_a_rank_that_is_alone_with_them(void **state)
{
    assert_blamed(",,1,", ",,0,", false, "2");
    assert_blamed(",,1,1", ",,1,1", false, "");
    assert_blamed(",,1,", ",,1,1", false, "");
    assert_blamed(",,1,", ",,,", false, "");
}

static void assert_root(const char *root, const char *interface, const char *expected)
{
    Address address;
    Error error;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    assert_int_equal(root_check(root, &error), 0);
    assert_int_equal(root_find(root, interface, &address, &error), 0);
    getnameinfo((struct sockaddr *)&address.storage, address.length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    AUTO_FREE char *found = xasprintf("%s %s", host, port);
    assert_string_equal(found, expected);
}

static void the_root_is_read_as_people_write_it(void **state)
{
    assert_root("127.0.0.9", NULL, "127.0.0.9 9837");
    assert_root(" 127.0.0.9:1234\n", NULL, "127.0.0.9 1234");
    assert_root("[::1]", NULL, "::1 9837");
    assert_root("::1", NULL, "::1 9837");
    assert_root("[::1]:1234", NULL, "::1 1234");
}

static void node_0_takes_its_interfaces_address(void **state)
{
    assert_root("127.0.1.1:1234", "lo", "127.0.0.1 1234");
}

static void wrong_parameters_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"{'nodes': 2}", "root must name node 0"},
        {"{'nodes': 2, 'node_rank': 2, 'root': 'a'}", "node_rank is 2; it must be at most 1"},
        {"{'nodes': 65, 'root': 'a'}", "nodes is 65"},
        {"{'nodes': 2, 'root': ''}", "root"},
        {"{'nodes': 2, 'root': ':80'}", "root is"},
        {"{'nodes': 2, 'root': 'a:99999'}", "root is"},
        {"{'nodes': 2, 'root': 'a b'}", "root is"},
        {"{'nodes': 2, 'root': 'tcp://a:80'}", "root is"},
        {"{'NCCL_DEBUG': 'INFO'}", "NCCL_DEBUG"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_JSON given = trial_json(cases[i][0]);
        AUTO_JSON params = NULL;
        Error error;
        assert_int_equal(check_read_params(check_find("collective"), given, &params, &error), -EINVAL);
        if (!strstr(error.text, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], error.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(direct_paths_that_are_wrong_twice_single_out_their_common_end),
        cmocka_unit_test(paths_that_move_or_are_everywhere_single_out_nobody),
        cmocka_unit_test(relayed_values_single_out_only_a_rank_that_is_alone_with_them),
        cmocka_unit_test(the_root_is_read_as_people_write_it),
        cmocka_unit_test(node_0_takes_its_interfaces_address),
        cmocka_unit_test(wrong_parameters_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
