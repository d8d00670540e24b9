#include "api/client/slurm.h"

#include <math.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/client/output.h"
#include "base/file.h"
#include "base/range.h"

enum { MOST_NODES = 10000 };

static int read_nodes(const char *variable, const char *advice, json_t *names, Error *error)
{
    const char *list = getenv(variable);
    if (!list)
        return error_set(error, -EINVAL, "%s is not set; %s", variable, advice);
    if (range_expand_list(list, MOST_NODES, names, error) < 0)
        return error_prefix(error, -EINVAL, "%s", variable);
    if (json_array_size(names) < 2)
        return error_set(error, -EINVAL, "this needs at least two nodes, and Slurm gave it only \"%.80s\"; %s",
                         list, advice);
    return 0;
}

static size_t tasks_in_step(void)
{
    const char *count = getenv("SLURM_STEP_NUM_TASKS");
    return count ? strtoul(count, NULL, 10) : 0;
}

int slurm_job_nodes(json_t *names, Error *error)
{
    static const char advice[] =
        "start it as in: salloc --exclusive --no-kill --nodelist 'gpu[01-16]' gpuvet pairs";
    if (tasks_in_step() > 1)
        return error_set(error, -EINVAL, "srun started %zu copies of this command, which calls srun itself; %s",
                         tasks_in_step(), advice);
    return read_nodes("SLURM_JOB_NODELIST", advice, names, error);
}

int slurm_step_nodes(json_t *names, Error *error)
{
    TRY(read_nodes("SLURM_STEP_NODELIST",
                   "start it with srun --nodes N --ntasks-per-node 1, or without Slurm give collective its "
                   "nodes, node_rank and root",
                   names, error));
    if (tasks_in_step() != json_array_size(names))
        return error_set(error, -EINVAL,
                         "srun started %zu tasks on %zu nodes, but one task tests all of a node's GPUs; use "
                         "--ntasks-per-node 1",
                         tasks_in_step(), json_array_size(names));
    return 0;
}

const char *slurm_this_node(void)
{
    return getenv("SLURMD_NODENAME");
}

// Returns the child, or a negative errno.
static pid_t spawn(const json_t *words, int input, int output)
{
    AUTO_FREE char **arguments = xcalloc(json_array_size(words) + 1, sizeof(char *));
    JSON_EACH (word, words)
        arguments[word_at] = (char *)json_string_value(word);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child;
    const int cause = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause ? -cause : child;
}

// The nodes go in a file, because thousands of names are too long for one argument. Whatever slurm.conf says, a
// task that ends early or badly must not end the others.
int slurm_run(const json_t *nodes, const json_t *command, double limit_s, DocumentHandler *handler, void *owner,
              Error *error)
{
    const size_t count = json_array_size(nodes);
    AUTO_JSON words = json_pack(
        "[sssssssss ooo]", "srun", "--nodelist=/dev/stdin", "--input=none", "--ntasks-per-node=1", "--overlap",
        "--label", "--quit-on-interrupt", "--kill-on-bad-exit=0", "--wait=0", json_textf("--nodes=%zu", count),
        json_textf("--ntasks=%zu", count), json_textf("--time=%.0f", ceil(limit_s / 60)));
    json_array_extend(words, (json_t *)command);
    AUTO_CLOSE input = memfd_create("nodes", MFD_CLOEXEC);
    AUTO_CLOSE output = memfd_create("results", MFD_CLOEXEC);
    JSON_EACH (node, nodes)
        dprintf(input, "%s\n", json_string_value(node));
    const pid_t child = spawn(words, input, output);
    if (child < 0)
        return error_set(error, -EAGAIN, "cannot run srun: %s", strerror(-child));
    waitpid(child, NULL, 0);
    return gather_file(words_of("/dev/fd/%d", output).text, handler, owner, error);
}
