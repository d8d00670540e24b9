// gpuvet: finds the command, runs it, and turns its outcome into an exit code.
#include <limits.h>
#include <unistd.h>

#include "api/client/client.h"
#include "base/field.h"

#define DEFAULT_PATIENCE (30 * SECOND)

typedef struct Command {
    const char *name, *arguments, *summary;
    Handler *handler;
    size_t most_arguments;
    const char *options, *examples;
} Command;

static const Command commands[] = {
    {"status", "", "Show each GPU's health, its findings and what to do", command_status, 0,
     "devices for failed-at verbose ",
     "  gpuvet status\n"
     "  gpuvet status --url http://gpu-017:19400 --for nagios\n"},
    {"run", "[SUITE | CHECK [NAME=VALUE]...]...", "Test the GPUs (the default suite is probe); Ctrl-C cancels",
     command_run, SIZE_MAX,
     "devices for share seed priority label duration inject kernel replay clear-on-pass across-nodes verbose ",
     "  gpuvet run gate --devices 0,1\n"
     "  gpuvet run burn --duration 2h\n"
     "  gpuvet run gate --duration 10m\n"
     "  gpuvet run deep --clear-on-pass --devices 3\n"
     "  gpuvet run vector_add elements=1000003 memory patterns=march,solid\n"
     "  gpuvet run sm_math --inject bit_flip,sm=5\n"
     "  gpuvet run --kernel spec.json\n"
     "  srun --nodes 4 --ntasks-per-node 1 gpuvet run collective --across-nodes\n"},
    {"jobs", "", "List jobs, newest first", command_jobs, 0,
     "devices state verdict label suite since until limit ",
     "  gpuvet jobs --verdict fail\n"
     "  gpuvet jobs --suite gate --since 12h\n"
     "  gpuvet jobs --label slurm_job=81234\n"},
    {"show", "JOB", "Show a job's result", command_show, 1, "wait verbose ", "  gpuvet show 38ab1bc8 --wait\n"},
    {"cancel", "JOB", "Stop a job", command_cancel, 1, "verbose ", "  gpuvet cancel 38ab1bc8\n"},
    {"checks", "[CHECK]", "List the checks and suites, or a check's parameters", command_checks, 1, "",
     "  gpuvet checks memory\n"},
    {"selftest", "[CHECK [NAME=VALUE]...]...", "Plant faults, and show that the checks find them",
     command_selftest, SIZE_MAX, "devices share seed crash hang ",
     "  gpuvet selftest\n"
     "  gpuvet selftest atomics --crash --devices 0\n"},
    {"release", "", "Close the GPUs, so that you can reset them or upgrade the driver", command_release, 0,
     "devices duration reason ", "  gpuvet release --devices 3 --duration 30m\n"},
    {"resume", "", "Open released GPUs again", command_resume, 0, "devices reason ", "  gpuvet resume\n"},
    {"clear", "", "Clear findings without a test; needs --devices or --code", command_clear, 0,
     "devices code reason ", "  gpuvet clear --devices 3 --code held --reason 'cable replaced'\n"},
    {"hold", "", "Mark GPUs as failed until you clear them", command_hold, 0, "devices reason ",
     "  gpuvet hold --devices 3 --reason 'NaNs in job 81234'\n"},
    {"silence", "", "Stop a known warning from making a GPU degraded, for a time", command_silence, 0,
     "devices code subject duration reason ",
     "  gpuvet silence --devices 3 --code pcie_replays --duration 7d\n"},
    {"events", "", "List findings and operators' actions, newest first", command_events, 0, "devices limit ",
     "  gpuvet events --devices 3\n"},
    {"report", "", "Write the evidence for a hardware return, as JSON and as a page", command_report, 0,
     "devices output ", "  gpuvet report --devices 3 --output gpu3.json\n"},
    {"compare", "[FILE]...", "Name the outliers in many nodes' results, from files or a pipe", command_compare,
     SIZE_MAX, "nodes gpus tolerance ",
     "  srun --label --ntasks-per-node 1 gpuvet run gate --json | gpuvet compare\n"
     "  clush -w 'gpu[001-500]' gpuvet status --json 2>&1 | gpuvet compare\n"
     "  gpuvet compare --nodes 'gpu[001-064]' --gpus 8 results/*.json\n"},
    {"pairs", "[NAME=VALUE]...", "Test a Slurm allocation's nodes in pairs, and name the bad ones",
     command_pairs, SIZE_MAX, "share tolerance pair ",
     "  salloc --exclusive --no-kill --nodelist 'gpu[01-16]' gpuvet pairs\n"
     "  salloc --exclusive --no-kill --partition gpu --nodes 64 gpuvet pairs --json\n"},
};

static void print_help(const Command *command)
{
    if (command) {
        printf("Usage: gpuvet %s [OPTION]...%s%s\n%s.\n\nOptions:\n", command->name,
               *command->arguments ? " " : "", command->arguments, command->summary);
        options_describe(command->options);
        options_describe(NULL);
        printf("\nExamples:\n%s", command->examples);
        return;
    }
    puts("Usage: gpuvet COMMAND [OPTION]...\nAsks gpuvetd whether a node's GPUs can be trusted with "
         "work.\n\nCommands:");
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        printf("  %-10s%s\n", commands[i].name, commands[i].summary);
    puts("\nOptions of every command; `gpuvet COMMAND --help` lists the others:");
    options_describe(NULL);
    puts("\nExamples:\n  gpuvet status\n  gpuvet run gate --devices 0,1\n  gpuvet selftest\n\n"
         "Exit codes: 0 pass or warn, 1 fail, 2 usage, 3 inconclusive, 4 no daemon.");
}

static int find_command(const char *name, const Command **command, Error *error)
{
    AUTO_BUFFER known = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (streq(commands[i].name, name)) {
            *command = &commands[i];
            return 0;
        }
        buffer_list(&known, commands[i].name);
    }
    return error_set(error, -EINVAL, "there is no command \"%.80s\"; the commands are %s", name, known.data);
}

static int read_consumer(Client *client, Error *error)
{
    AUTO_JSON name = json_text(option_text(&client->options, "for"));
    int consumer = FOR_PERSON;
    TRY(field_choice("--for", name, consumer_names, &consumer, error));
    client->consumer = (Consumer)consumer;
    client->json = option_flag(&client->options, "json");
    return client->json && consumer != FOR_PERSON ? error_set(error, -EINVAL, "give --json or --for, not both")
                                                  : 0;
}

static int prepare(Client *client, const Command *command, Error *error)
{
    // With the grace that a job gets, these stay within the 5 s and 10 s after which the two kill a plugin.
    static const double timeouts_s[] = {[FOR_NAGIOS] = 6, [FOR_NPD] = 3};
    const Options *options = &client->options;
    TRY(options_restrict(options, command->name, command->options, error));
    if (options->word_count - 1 > command->most_arguments)
        return error_set(error, -EINVAL, "%s does not take \"%.80s\"%s; see gpuvet %s --help", command->name,
                         options->words[command->most_arguments + 1],
                         strstr(command->options, "devices") ? " (name GPUs with --devices)" : "",
                         command->name);
    client->arguments = options->words + 1;
    client->timeout_s = client->consumer == FOR_PERSON ? 0 : timeouts_s[client->consumer];
    TRY(option_seconds(options, "timeout", &client->timeout_s, error));
    TRY(option_devices(options, &client->devices, error));
    client->connection.patience =
        client->timeout_s > 0 ? micros_from_seconds(client->timeout_s) : DEFAULT_PATIENCE;
    return connection_open(options, &client->connection, error);
}

static int dispatch(Client *client, int argc, char **argv, Error *error)
{
    const Options *options = &client->options;
    const int parsed = options_parse(argc, argv, &client->options, error);
    TRY(read_consumer(client, error));
    TRY(parsed);
    if (option_flag(options, "version")) {
        puts("gpuvet " GPUVET_VERSION);
        return OUTCOME_PASS;
    }
    const bool by_word = streq(options->words[0], "help");
    const Command *command = NULL;
    if (options->words[by_word])
        TRY(find_command(options->words[by_word], &command, error));
    if (by_word || option_flag(options, "help")) {
        print_help(command);
        return OUTCOME_PASS;
    }
    if (!command)
        return error_set(error, -EINVAL, "name a command, such as status or run; see gpuvet --help");
    TRY(prepare(client, command, error));
    return command->handler(client, error);
}

// With --json the error is a document too, so that whoever gathers many nodes' results learns of it.
static void tell_error(const Client *client, Outcome outcome, Error *error)
{
    if (client->consumer != FOR_PERSON) {
        outcome_print(client->consumer, outcome, error->text, NULL, NULL);
        return;
    }
    fprintf(stderr, "gpuvet: %s\n", make_printable(error->text));
    if (client->json) {
        char host[HOST_NAME_MAX + 1] = "";
        gethostname(host, HOST_NAME_MAX);
        AUTO_JSON document = json_pack("{so so}", "error", json_text(error->text), "node", json_text(host));
        print_document(document);
    }
}

int main(int argc, char **argv)
{
    Client client = {.consumer = FOR_PERSON};
    Error error;
    const int status = dispatch(&client, argc, argv, &error);
    Outcome outcome = status < 0 ? outcome_of_error(status) : (Outcome)status;
    if (status < 0)
        tell_error(&client, outcome, &error);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("gpuvet: cannot write to standard output\n", stderr);
        outcome = MAX(outcome, OUTCOME_INCONCLUSIVE);
    }
    connection_close(&client.connection);
    json_decref(client.devices);
    options_dispose(&client.options);
    return outcome_exit_code(client.consumer, outcome);
}
