#include "daemon/health/retest.h"

#include <stdlib.h>

// An operator would clear the finding long before running this many retests.
enum { MOST_RETESTS = 32 };

static bool answers_for(const CheckRun *run, const char *rate, const Retest *retest)
{
    return (!retest->rate || streq(retest->rate, rate)) && check_run_covers(run, &retest->run, retest->rate);
}

static void remove_first(Retest **link)
{
    Retest *retest = *link;
    *link = retest->next;
    json_decref((json_t *)retest->run.params);
    free((char *)retest->run.job);
    free(retest->rate);
    free(retest);
}

bool retests_add(Retest **list, const CheckRun *failed, const char *rate)
{
    bool more = true;
    size_t count = 0;
    double longest = failed->seconds;
    while (*list) {
        more &= !answers_for(&(*list)->run, (*list)->rate, &(Retest){.run = *failed, .rate = (char *)rate});
        if (answers_for(failed, rate, *list)) {
            longest = MAX(longest, (*list)->run.seconds);
            remove_first(list);
        } else {
            list = &(*list)->next;
            count++;
        }
    }
    if (count == MOST_RETESTS)
        return false;
    *list = xcalloc(1, sizeof **list);
    **list = (Retest){.run = *failed, .rate = rate ? xstrdup(rate) : NULL};
    (*list)->run.seconds = longest;
    (*list)->run.params = json_deep_copy(failed->params);
    (*list)->run.job = failed->job ? xstrdup(failed->job) : NULL;
    return more;
}

bool retests_pass(Retest **list, const CheckRun *passed, const char *rate)
{
    for (Retest **link = list; *link;) {
        if (answers_for(passed, rate, *link) && !streq((*link)->run.job, passed->job))
            remove_first(link);
        else
            link = &(*link)->next;
    }
    return !*list;
}

// Whether another run in the list covers this one. Of two that cover each other, the first is kept.
static bool is_implied(const Retest *list, const Retest *retest)
{
    bool earlier = true;
    for (const Retest *other = list; other; other = other->next) {
        earlier &= other != retest;
        if (check_run_covers(&other->run, &retest->run, false) &&
            (earlier || !check_run_covers(&retest->run, &other->run, false)))
            return true;
    }
    return false;
}

void retests_describe(const Retest *list, Buffer *text)
{
    const size_t start = text->length;
    for (const Retest *retest = list; retest; retest = retest->next) {
        if (is_implied(list, retest))
            continue;
        buffer_puts(text, text->length > start ? " and `" : "`");
        check_run_describe(&retest->run, text);
        if (check_run_needs_company(&retest->run))
            buffer_printf(text, "` on %zu GPUs at once", retest->run.gpus);
        else
            buffer_puts(text, "@`");
    }
}

json_t *retests_save(const Retest *list)
{
    json_t *saved = list ? json_array() : NULL;
    for (; list; list = list->next)
        json_array_append_new(saved, json_pack("{sO ss* ss* sb sI so* so}", "params", list->run.params, "rate",
                                               list->rate, "job", list->run.job, "shared", list->run.shared,
                                               "gpus", (json_int_t)list->run.gpus, "seed",
                                               list->run.has_seed ? json_decimal(list->run.seed) : NULL,
                                               "seconds", json_measure(list->run.seconds)));
    return saved;
}

static void load_one(Retest **list, json_t *saved, const Check *check)
{
    json_t *given = NULL;
    const char *rate = NULL, *job = NULL;
    int shared = false, gpus = 1;
    json_unpack(saved, "{s?o s?s s?s s?b s?i}", "params", &given, "rate", &rate, "job", &job, "shared", &shared,
                "gpus", &gpus);
    // Parameters that this release refuses could never be run again.
    AUTO_JSON params = NULL;
    Error ignored;
    if (check_read_params(check, given, &params, &ignored) == 0 ||
        check_read_params(check, NULL, &params, &ignored) == 0)
        retests_add(list,
                    &(CheckRun){check, params, job, shared, (size_t)gpus, json_get_text(saved, "seed") != NULL,
                                json_get_u64(saved, "seed"), json_get_number(saved, "seconds")},
                    rate);
}

Retest *retests_load(const json_t *saved, const Check *check)
{
    Retest *list = NULL;
    JSON_EACH (one, saved)
        load_one(&list, one, check);
    if (!list)
        load_one(&list, NULL, check);
    return list;
}

void retests_free(Retest *list)
{
    while (list)
        remove_first(&list);
}
