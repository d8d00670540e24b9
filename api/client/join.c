#include "api/client/join.h"

#include <math.h>
#include <strings.h>

#include "api/client/job.h"
#include "api/client/slurm.h"
#include "base/range.h"

// The first of the nodes is the root. False if this node is not among them. A `root` that the user gave stays.
static bool join(json_t *check, const json_t *nodes)
{
    JSON_EACH (node, nodes) {
        if (!streq(json_string_value(node), slurm_this_node()))
            continue;
        AUTO_JSON place = json_pack("{sI sI sO}", "nodes", (json_int_t)json_array_size(nodes), "node_rank",
                                    (json_int_t)node_at, "root", json_array_get(nodes, 0));
        json_object_update_missing(json_ensure(check, "params", json_object), place);
        return true;
    }
    return false;
}

int join_step(json_t *checks, Error *error)
{
    json_t *check = json_array_get(checks, 0);
    AUTO_JSON nodes = json_array();
    if (json_array_size(checks) != 1 || strcasecmp(text_of(check, "name"), "collective") != 0)
        return error_set(error, -EINVAL, "--across-nodes goes only with gpuvet run collective");
    if (slurm_step_nodes(nodes, error) < 0)
        return error_prefix(error, -EINVAL, "--across-nodes");
    return join(check, nodes) ? 0 : error_set(error, -EINVAL, "SLURMD_NODENAME is not in SLURM_STEP_NODELIST");
}

// A daemon fails only a GPU that is proven wrong. It skips the check, or warns, if another node may be to
// blame, and also after a crash or a hang. For a pair, all of these are failures.
static bool went_wrong(const json_t *check)
{
    const json_t *metrics = json_object_get(check, "metrics");
    return json_array_size(json_object_get(metrics, "missing")) > 0 ||
           json_array_size(json_object_get(metrics, "unfinished")) > 0 ||
           json_array_size(json_object_get(check, "evidence")) > 0 || json_get_text(check, "mishap");
}

static Outcome outcome_of_check(const json_t *check)
{
    const int by_status = name_index(outcome_names, text_of(check, "status"));
    if (went_wrong(check))
        return OUTCOME_FAIL;
    return by_status < 0 ? OUTCOME_INCONCLUSIVE : (Outcome)by_status;
}

static const json_t *check_in(const json_t *result)
{
    return json_array_get(json_object_get(result, "checks"), 0);
}

// The worst GPU speaks for the node, and the slowest gives its rate.
static json_t *sum_up(const json_t *job)
{
    const json_t *worst = NULL;
    double rate = INFINITY;
    JSON_EACH (result, json_object_get(job, "results")) {
        if (!worst || outcome_of_check(check_in(result)) > outcome_of_check(check_in(worst)))
            worst = result;
        rate = MIN(rate,
                   json_get_number(json_object_get(check_in(result), "metrics"), "all_reduce_bus_bytes_per_s"));
    }
    json_t *message = worst ? json_textf("GPU %s: %s", words_of_device(json_object_get(worst, "device")).text,
                                         text_of(check_in(worst), "message"))
                            : json_text(text_of(job, "summary"));
    return json_pack("{ss sb so so}", "verdict", outcome_names[outcome_of_check(check_in(worst))], "own_fault",
                     outcome_of_verdict(job) == OUTCOME_FAIL, "message", message, "bytes_per_s",
                     json_measure(rate));
}

static int find_pair(const Options *options, json_t *check, Error *error)
{
    JSON_EACH (pair, json_object_get(options->given, "pair")) {
        AUTO_JSON nodes = json_array();
        TRY(range_expand_list(json_string_value(pair), 2, nodes, error));
        if (join(check, nodes))
            return 0;
    }
    return error_set(error, -EINVAL, "no --pair has the node that SLURMD_NODENAME names");
}

int join_pair(Client *client, json_t *checks, Error *error)
{
    TRY(find_pair(&client->options, json_array_get(checks, 0), error));
    AUTO_JSON body = json_pack("{sO}", "checks", checks);
    AUTO_JSON job = NULL;
    AUTO_JSON side = job_run(client, body, false, &job, error) < 0
                         ? json_pack("{ss so}", "verdict", "inconclusive", "message", json_text(error->text))
                         : sum_up(job);
    json_object_set_new(side, "node", json_text(slurm_this_node()));
    print_document(side);
    return OUTCOME_PASS;
}
