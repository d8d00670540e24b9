#include "api/client/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "api/client/output.h"
#include "base/field.h"
#include "base/range.h"

#define LONGEST_S 31536000
enum { FIRST_CODE = 256, MOST_DEVICES = 256, HELP_COLUMN = 22 };

typedef struct Option {
    const char *name, *value, *help;
    bool common, repeated;
} Option;

static const Option table[] = {
    {"socket", "PATH", "The daemon's socket ($GPUVET_SOCKET, or /run/gpuvet/api.sock)", true},
    {"url", "URL", "The daemon's address instead ($GPUVET_URL)", true},
    {"token-file", "FILE", "The token for --url ($GPUVET_TOKEN_FILE, or the token itself in $GPUVET_TOKEN)",
     true},
    {"cacert", "FILE", "The certificate to trust for https ($GPUVET_CACERT)", true},
    {"timeout", "TIME", "How long to wait, such as 10m (30 s, or as long as a job needs)", true},
    {"json", NULL, "Print JSON", true},
    {"help", NULL, "Print help, for a command if one is named", true},
    {"version", NULL, "Print the version", true},
    {"devices", "LIST",
     "GPUs by index, UUID, PCI address or /dev/nvidiaN, with commas; a range such as 0-3; or all",
     .repeated = true},
    {"for", "PROGRAM", "Print one line, and exit as slurm, k8s, nagios or npd expects"},
    {"failed-at", "SECONDS",
     "When the node was drained, in Unix time. Report inconclusive if the daemon has no record of a failure "
     "from before then."},
    {"share", NULL, "Run beside a tenant, on at most half of the free memory"},
    {"seed", "NUMBER", "Use the same test data as an earlier job with this seed"},
    {"priority", "LEVEL", "low, normal or high"},
    {"label", "NAME=VALUE", "Label the job, or list only the jobs that have this label", .repeated = true},
    {"duration", "TIME", "How long to test, release or silence, such as 90 (seconds), 10m or 2h"},
    {"inject", "FAULT", "Plant a fault, as a drill: [CHECK:]KIND[,bit=N][,sm=N][,at=N][,speed=SHARE][,peer=N]"},
    {"kernel", "FILE", "Run your own kernel, from its spec.json"},
    {"replay", "JOB", "Run that job's checks again, with its parameters and seed"},
    {"clear-on-pass", NULL, "With deep or gate: also replay what failed, and clear the findings if all passes"},
    {"across-nodes", NULL, "With collective, under srun: run one collective on all of srun's nodes"},
    {"verbose", NULL, "List every check of every GPU; for status, the trend of each GPU's rates"},
    {"wait", NULL, "Follow the job to its end"},
    {"state", "STATE", "queued, running, done, cancelled or interrupted"},
    {"verdict", "VERDICT", "pass, warn, inconclusive or fail"},
    {"suite", "SUITE", "Only the jobs of this suite"},
    {"since", "TIME", "Only jobs since this long ago (12h) or this time in UTC (2026-03-01T09:00)"},
    {"until", "TIME", "Only jobs before this time, written as for --since"},
    {"limit", "NUMBER", "List at most this many (20)"},
    {"code", "CODE", "Only the findings with this code"},
    {"subject", "SUBJECT", "Only the finding about this Xid, check, counter or port"},
    {"reason", "TEXT", "Your reason, which gpuvet events will show"},
    {"crash", NULL, "Plant crashes too; each logs an Xid"},
    {"hang", NULL, "Plant hangs too, on GPUs without a tenant; each takes 10 to 20 s"},
    {"output", "FILE",
     "Where to write; - is standard output. NAME.json gets NAME.html beside it "
     "(gpuvet-report-NODE-TIME.json)."},
    {"tolerance", "PERCENT",
     "Warn of a rate that is more than this far below the median (15, or 30 for pairs)"},
    {"nodes", "LIST", "The nodes to expect, such as gpu[001-064], or their number"},
    {"gpus", "NUMBER", "How many GPUs to expect on each node"},
    {"pair", "NODE,NODE", "Not for you to give: it tells each node its partner in a round", .repeated = true},
};

static void take(Options *options, const Option *option)
{
    json_t *value = option->value ? json_string_nocheck(optarg) : json_true();
    if (option->repeated)
        json_array_append_new(json_ensure(options->given, option->name, json_array), value);
    else
        json_object_set_new(options->given, option->name, value);
}

// What follows "=" is left out, in case it is a secret.
static int refuse(int code, const char *word, Error *error)
{
    const int length = (int)strcspn(word, "=");
    if (code == ':')
        return error_set(error, -EINVAL, "%s needs a value", word);
    if (optopt >= FIRST_CODE)
        return error_set(error, -EINVAL, "%.*s takes no value", length, word);
    if (optopt)
        return error_set(error, -EINVAL, "there is no option -%c; see gpuvet --help", optopt);
    return error_set(error, -EINVAL, "there is no option %.*s; see gpuvet --help", length, word);
}

int options_parse(int argc, char **argv, Options *options, Error *error)
{
    // Without this row, --token SECRET would count as short for --token-file, and be echoed as a path.
    struct option known[ARRAY_LENGTH(table) + 2] = {{"token", required_argument, NULL, 't'}};
    for (size_t i = 0; i < ARRAY_LENGTH(table); i++)
        known[i + 1] = (struct option){table[i].name, table[i].value != NULL, NULL, FIRST_CODE + (int)i};
    *options = (Options){json_object(), xcalloc((size_t)argc, sizeof(char *))};
    int status = 0;
    for (int code; (code = getopt_long(argc, argv, "-:h", known, NULL)) != -1;) {
        if (code >= FIRST_CODE)
            take(options, &table[code - FIRST_CODE]);
        else if (code == 1)
            options->words[options->word_count++] = optarg;
        else if (code == 'h')
            json_object_set_new(options->given, "help", json_true());
        else if (code == 't')
            status = error_set(error, -EINVAL,
                               "every user can read a command line, so give the token with --token-file or "
                               "in GPUVET_TOKEN");
        else if (status == 0)
            status = refuse(code, argv[optind - 1], error);
    }
    while (optind < argc)
        options->words[options->word_count++] = argv[optind++];
    return status;
}

void options_dispose(Options *options)
{
    json_decref(options->given);
    free(options->words);
}

static bool is_among(const Option *option, const char *accepted)
{
    AUTO_FREE char *list = xasprintf(" %s", accepted);
    AUTO_FREE char *word = xasprintf(" %s ", option->name);
    return strstr(list, word) != NULL;
}

int options_restrict(const Options *options, const char *command, const char *accepted, Error *error)
{
    for (const Option *option = table; option < table + ARRAY_LENGTH(table); option++)
        if (option_flag(options, option->name) && !option->common && !is_among(option, accepted))
            return error_set(error, -EINVAL, "%s does not take --%s; see gpuvet %s --help", command,
                             option->name, command);
    return 0;
}

void options_describe(const char *accepted)
{
    for (const Option *option = table; option < table + ARRAY_LENGTH(table); option++) {
        if (accepted ? !is_among(option, accepted) : !option->common)
            continue;
        AUTO_FREE char *usage = xasprintf("  --%s %s", option->name, option->value ? option->value : "");
        printf("%-*s", HELP_COLUMN, usage);
        print_wrapped(HELP_COLUMN, HELP_COLUMN, option->help);
    }
}

const char *option_text(const Options *options, const char *name)
{
    return json_get_text(options->given, name);
}

bool option_flag(const Options *options, const char *name)
{
    return json_object_get(options->given, name) != NULL;
}

void option_copy(const Options *options, const char *const *names, json_t *body)
{
    for (; *names; names++)
        if (option_flag(options, *names))
            json_object_set_new(body, *names, json_text(option_text(options, *names)));
}

int option_seconds(const Options *options, const char *name, double *seconds, Error *error)
{
    static const char *const units[] = {"", "ms", "s", "m", "min", "h", "d", NULL};
    static const double factors[] = {1, 1e-3, 1, 60, 60, 3600, 86400};
    const char *text = option_text(options, name);
    if (!text)
        return 0;
    char *end;
    const double number = strtod(text, &end);
    const int unit = name_index(units, end + strspn(end, " "));
    *seconds = unit < 0 ? 0 : number * factors[unit];
    if (!(*seconds >= 0.001 && *seconds <= LONGEST_S))
        return error_set(error, -EINVAL, "--%s is \"%.80s\"; it must be a time above 0, such as 90, 10m or 2h",
                         name, text);
    return 0;
}

int option_integer(const Options *options, const char *name, uint64_t min, uint64_t max, uint64_t *number,
                   Error *error)
{
    AUTO_JSON given = json_text(option_text(options, name));
    return field_integer(words_of("--%s", name).text, given, min, max, number, error);
}

int option_devices(const Options *options, json_t **names, Error *error)
{
    AUTO_JSON all = json_array();
    JSON_EACH (given, json_object_get(options->given, "devices")) {
        AUTO_JSON text = json_text(json_string_value(given));
        AUTO_JSON listed = NULL;
        TRY(field_list("--devices", text, MOST_DEVICES, &listed, error));
        JSON_EACH (name, listed)
            if (range_expand_name(name, MOST_DEVICES, all, error) < 0)
                return error_prefix(error, -EINVAL, "--devices");
    }
    JSON_EACH (name, all)
        if (strcasecmp(json_string_value(name), "all") == 0)
            return 0;
    if (json_array_size(all) > 0)
        *names = json_incref(all);
    return 0;
}
