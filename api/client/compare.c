// gpuvet compare: a GPU stands out when it did not pass, ran something else than the others, is slow for its
// model, or computed another digest.
#include <stdlib.h>
#include <unistd.h>

#include "api/client/client.h"
#include "api/client/fleet.h"
#include "api/client/outliers.h"
#include "base/field.h"
#include "base/range.h"

// Healthy cards of one model differ by about a tenth when they run into their power limit.
#define DEFAULT_TOLERANCE 15
enum { LEAST_FOR_MEDIAN = 3, MOST_NODES = 100000, MOST_GPUS = 1024 };

typedef struct Expected {
    json_t *names; // of the nodes, unless only their count is given
    uint64_t nodes, gpus;
    double tolerance;
} Expected;

// Returns the row for the table of medians.
static json_t *judge_rate(Fleet *fleet, const char *check, const char *rate, const json_t *by_gpu,
                          double tolerance)
{
    AUTO_FREE double *values = xcalloc(json_object_size(by_gpu), sizeof *values);
    size_t count = 0;
    JSON_EACH_MEMBER (key, value, by_gpu)
        values[count++] = json_number_value(value);
    const double middle = median_of(values, count);
    JSON_EACH_MEMBER (key, value, count >= LEAST_FOR_MEDIAN ? by_gpu : NULL) {
        const double share = json_number_value(value) / middle;
        if (share < 1 - tolerance / 100)
            outlier_add(json_object_get(fleet->gpus, key), OUTCOME_WARN, 1 - share, "slow",
                        json_textf("%s: %s at %s, %.0f%% of the median", check, words_of_rate_name(rate).text,
                                   words_of_rate(rate, json_number_value(value)).text, 100 * share));
    }
    return json_pack("{ss ss sI so so so}", "check", check, "rate", rate, "gpus", (json_int_t)count, "lowest",
                     json_measure(values[0]), "median", json_measure(middle), "highest",
                     json_measure(values[count - 1]));
}

static void judge_rates(Fleet *fleet, const json_t *run, double tolerance, json_t *medians)
{
    JSON_EACH_MEMBER (model, checks, json_object_get(run, "rates"))
        JSON_EACH_MEMBER (check, rates, checks)
            JSON_EACH_MEMBER (rate, by_gpu, rates) {
                json_t *row = judge_rate(fleet, check, rate, by_gpu, tolerance);
                json_object_set_new(row, "model", json_string(model));
                json_array_append_new(medians, row);
            }
}

// As within a job, a GPU stands out unless more than half agree with it.
static void judge_digests(Fleet *fleet, const char *what, const json_t *by_digest)
{
    size_t all = 0;
    JSON_EACH_MEMBER (digest, gpus, by_digest)
        all += json_object_size(gpus);
    JSON_EACH_MEMBER (digest, gpus, by_digest)
        JSON_EACH_MEMBER (key, member, 2 * json_object_size(gpus) > all ? NULL : gpus)
            outlier_add(json_object_get(fleet->gpus, key), OUTCOME_FAIL, 1, "differs",
                        json_textf("kernel: only %zu of %zu GPUs have the digest %.12s for %s",
                                   json_object_size(gpus), all, digest, what));
}

static size_t gpus_in(const json_t *run)
{
    return json_object_size(json_object_get(run, "gpus"));
}

static bool is_in(const json_t *run, const char *key)
{
    return json_object_get(json_object_get(run, "gpus"), key) != NULL;
}

static void require_run(Fleet *fleet, const json_t *run)
{
    JSON_EACH (other, fleet->runs) {
        const bool same_name = member_is(other, "what", text_of(run, "what"));
        JSON_EACH_MEMBER (key, member, json_object_get(other, "gpus"))
            if (!is_in(run, key))
                outlier_add(json_object_get(fleet->gpus, key), OUTCOME_INCONCLUSIVE, 0, "unlike",
                            json_textf("it ran %s%s, but %zu of %zu GPUs ran %s", text_of(other, "what"),
                                       same_name ? " with other parameters" : "", gpus_in(run),
                                       json_object_size(fleet->gpus), text_of(run, "what")));
    }
}

// Every GPU must have run what more than half of them ran, and in any case the commonest run. Only those runs'
// rates are compared.
static void judge_runs(Fleet *fleet, double tolerance, json_t *medians, Buffer *compared)
{
    const json_t *commonest = NULL;
    JSON_EACH (run, fleet->runs)
        commonest = gpus_in(run) > gpus_in(commonest) ? run : commonest;
    JSON_EACH (run, fleet->runs) {
        if (run != commonest && 2 * gpus_in(run) <= json_object_size(fleet->gpus))
            continue;
        require_run(fleet, run);
        judge_rates(fleet, run, tolerance, medians);
        buffer_list(compared, text_of(run, "what"));
    }
}

// A node that gave no GPU at all has its problem already.
static void judge_counts(Fleet *fleet, const Expected *expected)
{
    AUTO_JSON counts = json_object();
    JSON_EACH_MEMBER (key, gpu, expected->gpus ? fleet->gpus : NULL)
        json_object_set_new(counts, text_of(gpu, "node"),
                            json_integer(json_get_integer(counts, text_of(gpu, "node")) + 1));
    JSON_EACH_MEMBER (name, count, counts)
        if ((uint64_t)json_integer_value(count) < expected->gpus)
            outlier_add(fleet_node(fleet, name), OUTCOME_FAIL, 1, "missing",
                        json_textf("it has results for %lld of %llu GPUs", json_integer_value(count),
                                   (unsigned long long)expected->gpus));
    const size_t heard = json_object_size(fleet->nodes);
    if (heard < expected->nodes)
        outlier_add(
            fleet_node(fleet, "(others)"), OUTCOME_INCONCLUSIVE, 1, "missing",
            json_textf("only %zu of %llu nodes are in the input", heard, (unsigned long long)expected->nodes));
    JSON_EACH (name, expected->names)
        if (!fleet_has_heard_of(fleet, json_string_value(name)))
            outlier_add(fleet_node(fleet, json_string_value(name)), OUTCOME_INCONCLUSIVE, 1, "missing",
                        json_string("the input has nothing from this node"));
}

static json_t *judge(Fleet *fleet, const Expected *expected)
{
    const size_t nodes = json_object_size(fleet->nodes), gpus = json_object_size(fleet->gpus);
    json_t *medians = json_array();
    AUTO_BUFFER compared = {0};
    judge_runs(fleet, expected->tolerance, medians, &compared);
    JSON_EACH_MEMBER (what, by_digest, fleet->digests)
        judge_digests(fleet, what, by_digest);
    judge_counts(fleet, expected);
    json_t *outliers = outliers_rank(fleet->gpus, fleet->nodes);
    const size_t count = json_array_size(outliers);
    const Outcome worst = MAX(count ? outcome_of_verdict(json_array_get(outliers, 0)) : OUTCOME_PASS,
                              gpus ? OUTCOME_PASS : OUTCOME_INCONCLUSIVE);
    json_t *summary =
        json_textf("%zu outlier%s among %zu GPU%s on %zu node%s%s%s", count, plural(count), gpus, plural(gpus),
                   nodes, plural(nodes), gpus ? ", comparing " : "", buffer_text(&compared));
    return json_pack("{ss so sI sI so so}", "verdict", outcome_names[worst], "summary", summary, "nodes",
                     (json_int_t)nodes, "gpus", (json_int_t)gpus, "outliers", outliers, "rates", medians);
}

static void print_medians(const json_t *medians)
{
    AUTO_JSON table = json_array();
    for (size_t i = 0; i < json_array_size(medians); i++) {
        const json_t *row = json_array_get(medians, i);
        const char *rate = text_of(row, "rate"), *model = text_of(row, "model");
        if (json_array_size(table) == 0)
            TABLE_ROW(table, model, "GPUS", "LOWEST", "MEDIAN", "HIGHEST");
        TABLE_ROW(table, words_of("%s: %s", text_of(row, "check"), words_of_rate_name(rate).text).text,
                  words_of("%.0f", json_get_number(row, "gpus")).text,
                  words_of_rate(rate, json_get_number(row, "lowest")).text,
                  words_of_rate(rate, json_get_number(row, "median")).text,
                  words_of_rate(rate, json_get_number(row, "highest")).text);
        if (member_is(json_array_get(medians, i + 1), "model", model))
            continue;
        table_print(table);
        putchar('\n');
        json_array_clear(table);
    }
}

static int read_expected(const Options *options, Expected *expected, Error *error)
{
    AUTO_JSON tolerance = json_text(option_text(options, "tolerance"));
    TRY(field_number("--tolerance", tolerance, 0, 100, &expected->tolerance, error));
    TRY(option_integer(options, "gpus", 1, MOST_GPUS, &expected->gpus, error));
    const char *nodes = option_text(options, "nodes");
    if (!nodes || !nodes[strspn(nodes, "0123456789 \t\r\n,")])
        return option_integer(options, "nodes", 1, MOST_NODES, &expected->nodes, error);
    return range_expand_list(nodes, MOST_NODES, expected->names, error) < 0
               ? error_prefix(error, -EINVAL, "--nodes")
               : 0;
}

int command_compare(Client *client, Error *error)
{
    AUTO_JSON names = json_array();
    Expected expected = {names, .tolerance = DEFAULT_TOLERANCE};
    TRY(read_expected(&client->options, &expected, error));
    if (!client->arguments[0] && isatty(STDIN_FILENO))
        return error_set(error, -EINVAL, "name files of results, or pipe them in; see gpuvet compare --help");
    CLEANUP(fleet_dispose) Fleet fleet = fleet_new();
    for (char *const *path = client->arguments[0] ? client->arguments : (char *[]){"-", NULL}; *path; path++)
        TRY(gather_file(*path, fleet_take, &fleet, error));
    AUTO_JSON comparison = judge(&fleet, &expected);
    if (client->json) {
        print_document(comparison);
    } else {
        print_medians(json_object_get(comparison, "rates"));
        outliers_print(json_object_get(comparison, "outliers"));
        print_verdict(text_of(comparison, "verdict"), text_of(comparison, "summary"));
    }
    return (int)outcome_of_verdict(comparison);
}
