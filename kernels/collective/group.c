#include "kernels/collective/group.h"

#include <pthread.h>
#include <stdlib.h>

#include "kernels/collective/member.h"
#include "kernels/collective/nccl.h"

// While a step lasts the ranks meet this often, so that they soon notice one that is gone.
#define MEET_EVERY (100 * MILLISECOND)
#define ABORT_PATIENCE SECOND

typedef struct Worker {
    Work work;
    void *argument;
} Worker;

int group_join(Group *group, Run *run, const json_t *terms)
{
    *group = (Group){run, check_spans_nodes(run->params), .rank = run->team.rank, .size = run->team.size};
    if (!group->spans_nodes) {
        group->members = json_array();
        for (size_t rank = 0; rank < group->size; rank++)
            json_array_append_new(group->members, member_new(0, (int64_t)rank, team_uuid(run, rank)));
        return 0;
    }
    Error error;
    const int status = roll_call_join(&group->call, run, terms, &error);
    TRY(run_ready(run));
    if (status == -ETIMEDOUT) {
        AUTO_FREE char *names = member_names(group->call.members, true);
        report_detail(&run->report, "missing", json_incref(group->call.members));
        return run_skip(run, SKIP_EARLIER_FAILURE, "%s %s", names, error.text);
    }
    if (status < 0)
        return run_skip(run, SKIP_UNAVAILABLE, "%s", error.text);
    group->members = json_incref(group->call.members);
    group->rank = group->call.rank;
    group->size = json_array_size(group->members);
    run->seed = group->call.seed;
    return 0;
}

void group_leave(Group *group)
{
    if (group->spans_nodes)
        roll_call_leave(&group->call);
    json_decref(group->members);
}

int64_t group_node_of(const Group *group, size_t rank)
{
    return json_get_integer(json_array_get(group->members, rank), "node");
}

char *group_report(const Group *group, const char *metric, const bool *chosen)
{
    json_t *members = json_array();
    JSON_EACH (member, group->members)
        if (chosen[member_at])
            json_array_append(members, member);
    report_detail(&group->run->report, metric, members);
    return member_names(members, group->spans_nodes);
}

// At a meeting a rank says {"found": ...} once it is done, {"error": ...} if NCCL failed, {"late": true} after
// the step's limit, and otherwise {}.
static void *work_and_tell(void *argument)
{
    AUTO_FREE Worker *worker = argument;
    AUTO_JSON found = json_object();
    Error error = {0};
    if (worker->work(worker->argument, found, &error) < 0)
        return json_pack("{so}", "error", json_text(error.text));
    return json_pack("{sO}", "found", found);
}

// The thread's last word, or NULL if it is still at work after `patience`.
static json_t *await_thread(pthread_t thread, Micros patience)
{
    const Micros until = clock_now() + patience;
    void *word = NULL;
    pthread_clockjoin_np(thread, &word, CLOCK_MONOTONIC,
                         &(struct timespec){until / SECOND, until % SECOND * 1000});
    return word;
}

static json_t *word_while_working(Micros deadline)
{
    Error error;
    if (nccl_check(&error) < 0)
        return json_pack("{so}", "error", json_text(error.text));
    return clock_now() > deadline ? json_pack("{sb}", "late", true) : json_object();
}

// 1 when all are done, and 0 to go on. Every rank hears the same, so all decide alike. One that is gone
// explains the errors of the others.
static int judge_meeting(const Group *group, const json_t *words, const char *what, double limit_s)
{
    bool gone[MOST_RANKS] = {0}, failed[MOST_RANKS] = {0}, working[MOST_RANKS] = {0};
    bool any_gone = false, any_working = false, late = false;
    const char *error = NULL;
    JSON_EACH (word, words) {
        any_gone |= gone[word_at] = json_is_null(word);
        any_working |= working[word_at] = !json_object_get(word, "found");
        late |= json_get_flag(word, "late");
        failed[word_at] = json_get_text(word, "error") != NULL;
        error = error ? error : json_get_text(word, "error");
    }
    if (!any_gone && !error && !late)
        return !any_working;
    AUTO_FREE char *names = any_gone ? group_report(group, "missing", gone)
                                     : group_report(group, "unfinished", error ? failed : working);
    if (any_gone)
        return run_skip(group->run, SKIP_EARLIER_FAILURE, "%s dropped out during %s", names, what);
    if (error)
        return run_skip(group->run, SKIP_UNAVAILABLE, "%s failed on %s: %s", what, names, error);
    return run_skip(group->run, SKIP_UNAVAILABLE, "%s did not finish %s within %g s", names, what, limit_s);
}

static int meet(Group *group, json_t *mine, json_t **words)
{
    json_replace(words, NULL);
    return group->spans_nodes ? roll_call_meet(&group->call, mine, words) : team_meet(group->run, mine, words);
}

int group_step(Group *group, const char *what, double limit_s, Work work, void *argument, json_t **all)
{
    const Micros deadline = clock_now() + micros_from_seconds(limit_s);
    Worker *worker = memcpy(xcalloc(1, sizeof *worker), &(Worker){work, argument}, sizeof *worker);
    pthread_t thread;
    if (pthread_create(&thread, NULL, work_and_tell, worker) != 0) {
        free(worker);
        return run_skip(group->run, SKIP_UNAVAILABLE, "the host has no room for another thread");
    }
    AUTO_JSON last_word = NULL;
    AUTO_JSON words = NULL;
    int status = 0;
    while (status == 0) {
        last_word = last_word ? last_word : await_thread(thread, MEET_EVERY);
        // A rank whose own GPU has faulted leaves, and the others name it.
        if ((status = run_checkpoint(group->run)) == 0 &&
            (status = meet(group, last_word ? json_incref(last_word) : word_while_working(deadline), &words)) ==
                0)
            status = judge_meeting(group, words, what, limit_s);
    }
    if (status < 0 || !last_word) {
        nccl_abort();
        last_word = last_word ? last_word : await_thread(thread, ABORT_PATIENCE);
        return status < 0 ? status : run_skip(group->run, SKIP_UNAVAILABLE, "node 0's answer makes no sense");
    }
    *all = json_array();
    JSON_EACH (word, words)
        json_array_append(*all, json_object_get(word, "found"));
    return 0;
}
