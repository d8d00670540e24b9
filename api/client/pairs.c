// gpuvet pairs: tests the nodes of a Slurm allocation two by two. For each round it has srun start this same
// command on the nodes, with a --pair for each pair.
#include "api/client/job.h"
#include "api/client/join.h"
#include "api/client/pairs_print.h"
#include "api/client/slurm.h"
#include "base/field.h"

// Wider than compare's, because pairs that run at once share switches.
#define DEFAULT_TOLERANCE 30
// The check's own default for timeout_s.
#define PARTNER_WAIT_S 60
// For starting the tasks, and for a client to give up on its daemon.
#define LAUNCH_S 60

static int read_check(const Client *client, json_t *check, Error *error)
{
    json_t *params = json_ensure(check, "params", json_object);
    for (char *const *word = client->arguments; *word; word++)
        if (job_assign(params, *word, error) < 0)
            return error_prefix(error, -EINVAL,
                                "pairs takes its nodes from salloc, and as arguments only the "
                                "parameters of collective");
    for (const char *const *name = (const char *[]){"nodes", "node_rank", "root", NULL}; *name; name++)
        if (json_object_get(params, *name))
            return error_set(error, -EINVAL, "pairs sets %s itself, for each pair", *name);
    return 0;
}

// Every node's job must outlast the check's own waits, for its partner to join and for NCCL to start.
static int set_timeout(Client *client, const json_t *check, Error *error)
{
    const json_t *params = json_object_get(check, "params");
    double wait_s = PARTNER_WAIT_S;
    TRY(field_number("timeout_s", json_object_get(params, "timeout_s"), 0, 86400, &wait_s, error));
    if (client->timeout_s == 0)
        client->timeout_s = 2 * wait_s + 120 + json_get_number(params, "duration_s");
    return 0;
}

static json_t *command_for_nodes(const Client *client)
{
    json_t *command =
        json_pack("[sso]", program_invocation_name, "pairs", json_textf("--timeout=%g", client->timeout_s));
    for (const char *const *name = (const char *[]){"socket", "url", "token-file", "cacert", NULL}; *name;
         name++)
        if (option_flag(&client->options, *name))
            json_array_append_new(command, json_textf("--%s=%s", *name, option_text(&client->options, *name)));
    if (option_flag(&client->options, "share"))
        json_array_append_new(command, json_string("--share"));
    for (char *const *word = client->arguments; *word; word++)
        json_array_append_new(command, json_text(*word));
    return command;
}

static void take_side(void *by_node, const char *source, const json_t *side)
{
    json_object_set(by_node, text_of(side, "node"), (json_t *)side);
}

static Side read_side(const json_t *side)
{
    return (Side){outcome_of_verdict(side), json_get_number(side, "bytes_per_s"),
                  xstrdup(side ? text_of(side, "message") : "it sent no result; see srun's messages"),
                  json_get_flag(side, "own_fault")};
}

static int run_round(const Client *client, Pairing *pairing, Error *error)
{
    Pair *const first = pairing->pairs + pairing->round_start;
    Pair *const end = pairing->pairs + pairing->pair_count;
    AUTO_JSON command = command_for_nodes(client);
    AUTO_JSON nodes = json_array();
    AUTO_JSON sides = json_object();
    for (const Pair *pair = first; pair < end; pair++) {
        json_array_append_new(command,
                              json_textf("--pair=%s,%s", pair->members[0]->name, pair->members[1]->name));
        for (int side = 0; side < 2; side++)
            json_array_append_new(nodes, json_text(pair->members[side]->name));
    }
    if (!client->json)
        fprintf(stderr, "round %d: testing %td pair%s\n", pairing->round, end - first,
                plural((size_t)(end - first)));
    TRY(slurm_run(nodes, command, client->timeout_s + LAUNCH_S, take_side, sides, error));
    for (Pair *pair = first; pair < end; pair++)
        for (int side = 0; side < 2; side++)
            pair->sides[side] = read_side(json_object_get(sides, pair->members[side]->name));
    return 0;
}

int command_pairs(Client *client, Error *error)
{
    AUTO_JSON checks = json_pack("[{ss}]", "name", "collective");
    TRY(read_check(client, json_array_get(checks, 0), error));
    if (option_flag(&client->options, "pair"))
        return join_pair(client, checks, error);

    AUTO_JSON given_tolerance = json_text(option_text(&client->options, "tolerance"));
    AUTO_JSON names = json_array();
    double tolerance = DEFAULT_TOLERANCE;
    TRY(field_number("--tolerance", given_tolerance, 0, 100, &tolerance, error));
    TRY(slurm_job_nodes(names, error));
    TRY(set_timeout(client, json_array_get(checks, 0), error));
    CLEANUP(pairing_dispose) Pairing pairing = pairing_new(names, tolerance);
    while (pairing_plan(&pairing)) {
        TRY(run_round(client, &pairing, error));
        pairing_judge(&pairing);
    }
    return (int)pairs_print(&pairing, client->json);
}
