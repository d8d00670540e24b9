#include "daemon/jobs/history.h"

#include <inttypes.h>
#include <strings.h>

#include "daemon/daemon.h"
#include "daemon/jobs/document.h"

// A page ends early rather than hold up the loop.
#define LARGEST_PAGE (2 * MIB)

// An end is not told while it is on its way to the store, since a crash would take it back.
static bool is_ahead_of_store(const Job *job)
{
    return job->stored && job->state != JOB_QUEUED && (!job_has_ended(job) || job->settled);
}

int history_find(Daemon *daemon, const char *id, char **text)
{
    const Job *job = jobs_find(daemon, id);
    if (job && is_ahead_of_store(job)) {
        *text = job_text(job);
        return 0;
    }
    JSON_EACH (entry, daemon->recovery.interrupted) {
        if (strcasecmp(json_get_text(json_array_get(entry, 1), "id"), id) == 0) {
            *text = json_print(json_array_get(entry, 1));
            return 0;
        }
    }
    AUTO_JSON rows = records_find_job(daemon->store, id);
    if (json_array_size(rows) == 0)
        return rows ? -ENOENT : -EIO;
    *text = xstrdup(row_text(json_array_get(rows, 0), 0));
    return 0;
}

static void judge(JobFilter *filter, int64_t seq, const json_t *document)
{
    const bool wanted = (!filter->state || streq(filter->state, json_get_text(document, "state"))) &&
                        (!filter->verdict || streq(filter->verdict, json_get_text(document, "verdict")));
    json_array_append_new(wanted ? filter->matching : filter->not_matching, json_integer(seq));
}

static void judge_unstored(Daemon *daemon, JobFilter *filter)
{
    const Job *job;
    TAILQ_FOREACH (job, &daemon->jobs.active, link) {
        AUTO_JSON document = is_ahead_of_store(job) ? job_document(job) : NULL;
        if (document)
            judge(filter, job->seq, document);
    }
    JSON_EACH (entry, daemon->recovery.interrupted)
        judge(filter, row_integer(entry, 0), json_array_get(entry, 1));
}

int history_list(Daemon *daemon, JobFilter filter, Buffer *page)
{
    AUTO_JSON matching = json_array();
    AUTO_JSON not_matching = json_array();
    filter.matching = matching;
    filter.not_matching = not_matching;
    if (filter.state || filter.verdict)
        judge_unstored(daemon, &filter);
    const size_t limit = (size_t)filter.limit++; // one more, to know whether there is a next page
    AUTO_JSON rows = records_list_jobs(daemon->store, &filter);
    if (!rows)
        return -EIO;
    buffer_puts(page, "{\"jobs\":[");
    size_t count = 0;
    for (const char *comma = ""; count < MIN(limit, json_array_size(rows)) && page->length < LARGEST_PAGE;
         count++) {
        AUTO_FREE char *text = NULL;
        const int status = history_find(daemon, row_text(json_array_get(rows, count), 1), &text);
        if (status == -ENOENT) // pruned just now
            continue;
        TRY(status);
        buffer_puts(page, comma);
        buffer_puts(page, text);
        comma = ",";
    }
    if (count < json_array_size(rows))
        buffer_printf(page, "],\"next\":\"%" PRId64 "\"}", row_integer(json_array_get(rows, count - 1), 0));
    else
        buffer_puts(page, "],\"next\":null}");
    return 0;
}
