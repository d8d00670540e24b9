#include "daemon/store/records.h"

#include "daemon/store/reserve.h"

enum { EVENTS_KEPT = 10000, FAILURE_AGE_FACTOR = 12 };

#define ENDED "state NOT IN ('queued', 'running')"

static void add(json_t *statements, json_t *statement)
{
    json_array_append_new(statements, must(statement));
}

static json_t *printed(const json_t *document)
{
    AUTO_FREE char *text = json_print(document);
    return json_string_nocheck(text);
}

void records_add_job(json_t *statements, const JobRecord *job)
{
    add(statements,
        json_pack("[s I s s s? i I s? s? o]",
                  "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (seq) DO UPDATE SET"
                  " state = ?3, verdict = ?4, failure = ?5, created = ?6, document = ?9",
                  (json_int_t)job->seq, job->id, job->state, job->verdict, job->shelf, (json_int_t)job->time,
                  job->idempotency_key, job->fingerprint, json_string_nocheck(job->document)));
    if (job->ended)
        add(statements, json_pack("[sI]", "DELETE FROM unfinished WHERE seq = ?", (json_int_t)job->seq));
}

void records_add_job_request(json_t *statements, int64_t seq, const char *request)
{
    add(statements, json_pack("[sIo]", "INSERT OR IGNORE INTO unfinished VALUES (?, ?)", (json_int_t)seq,
                              json_string_nocheck(request)));
}

void records_add_job_tag(json_t *statements, int64_t seq, const char *name, const char *value)
{
    add(statements, json_pack("[sIss?]", "INSERT OR IGNORE INTO job_tags VALUES (?, ? || '=' || ?)",
                              (json_int_t)seq, name, value));
}

#define UNTAGGED \
    "NOT EXISTS (SELECT 1 FROM job_tags WHERE seq = job.seq AND tag BETWEEN 'created=' AND 'created=~')"
#define NEXT_TO_TAG "seq IN (SELECT seq FROM untagged ORDER BY rowid DESC LIMIT 32)"

// The newest jobs get their tags first. So the oldest or the newest job lacks them if any does, and any other
// store is not searched.
void records_add_missing_tags(json_t *statements)
{
    static const char list[] =
        "CREATE TEMP TABLE IF NOT EXISTS untagged AS SELECT seq FROM jobs AS job INDEXED BY jobs_in_brief"
        " WHERE seq <= (SELECT (SELECT max(seq) FROM jobs) FROM jobs AS job WHERE " UNTAGGED
        "  AND seq IN ((SELECT min(seq) FROM jobs), (SELECT max(seq) FROM jobs))) AND " UNTAGGED
        " ORDER BY seq";
    static const char tag[] =
        "INSERT OR IGNORE INTO job_tags SELECT seq, ? || json_extract(document, ?) FROM jobs"
        " WHERE " NEXT_TO_TAG " AND json_valid(document)";
    add(statements, json_pack("[s]", list));
    add(statements, json_pack("[sss]", tag, "suite=", "$.suite"));
    add(statements, json_pack("[sss]", tag, "created=", "$.created_at"));
    add(statements, json_pack("[s]", "DELETE FROM untagged WHERE " NEXT_TO_TAG));
}

void records_add_state(json_t *statements, const char *name, const json_t *document)
{
    add(statements, json_pack("[sso]", RESERVE_STATE_SQL, name, printed(document)));
}

void records_add_event(json_t *statements, const char *device, const json_t *document)
{
    add(statements,
        json_pack("[ss?o]", "INSERT INTO events (device, document) VALUES (?, ?)", device, printed(document)));
    add(statements, json_pack("[si]", "DELETE FROM events WHERE seq <= last_insert_rowid() - ?", EVENTS_KEPT));
}

void records_add_pruning(json_t *statements, int jobs, int days, Micros now, const json_t *spared)
{
    // Finding where to cut walks through a whole shelf, so only the first step of a pruning does it.
    static const char find_cut[] =
        "REPLACE INTO cuts SELECT ?1, ?4, max(?3, coalesce((SELECT created FROM jobs WHERE failure = ?1 "
        "AND " ENDED "  ORDER BY created DESC LIMIT 1 OFFSET ?2 - 1), 0))"
        " WHERE NOT EXISTS (SELECT 1 FROM cuts WHERE shelf = ?1 AND found_at >= ?4)";
    static const char cut[] =
        "DELETE FROM jobs WHERE seq IN (SELECT seq FROM jobs WHERE failure = ?1 AND " ENDED
        " AND created < (SELECT oldest_kept FROM cuts WHERE shelf = ?1)"
        " AND id NOT IN (SELECT value FROM json_each(?2)) LIMIT 32)";
    add(statements,
        json_pack("[s]",
                  "CREATE TEMP TABLE IF NOT EXISTS cuts (shelf INTEGER PRIMARY KEY, found_at, oldest_kept)"));
    // Not a migration: a released store must open on a full disk too, and a start should not wait for this.
    add(statements,
        json_pack("[s]",
                  "CREATE INDEX IF NOT EXISTS jobs_by_age ON jobs (failure, created, state) WHERE " ENDED));
    for (int shelf = 0; shelf < SHELVES; shelf++) {
        const Micros age = days * DAY * (shelf == SHELF_FAILURES ? FAILURE_AGE_FACTOR : 1);
        add(statements, json_pack("[siiII]", find_cut, shelf, jobs, (json_int_t)(now - age), (json_int_t)now));
        add(statements, json_pack("[sio]", cut, shelf, printed(spared)));
    }
}

Micros records_last_end(Store *store)
{
    AUTO_JSON rows = store_read(
        store, json_pack("[s]", "SELECT max(created) FROM jobs INDEXED BY jobs_in_brief WHERE " ENDED));
    return row_integer(json_array_get(rows, 0), 0);
}

int64_t records_last_job(Store *store)
{
    AUTO_JSON rows = store_read(store, json_pack("[s]", "SELECT max(seq) FROM jobs"));
    return row_integer(json_array_get(rows, 0), 0);
}

json_t *records_list_jobs(Store *store, const JobFilter *filter)
{
    // SQLite would not look a prefix up in the index of ids if the same SQL had to work without one.
    AUTO_FREE char *sql = xasprintf(
        "SELECT seq, id FROM jobs AS job INDEXED BY jobs_in_brief WHERE seq < ?1"
        " AND ((?2 IS NULL OR state = ?2) AND (?3 IS NULL OR verdict = ?3)"
        "  OR seq IN (SELECT value FROM json_each(?7))) AND seq NOT IN (SELECT value FROM json_each(?8))"
        " AND (?4 IS NULL OR EXISTS (SELECT 1 FROM job_tags WHERE seq = job.seq AND tag = 'device=' || ?4))"
        " AND (?5 IS NULL OR EXISTS (SELECT 1 FROM job_tags WHERE seq = job.seq AND tag = 'label=' || ?5))"
        " AND (?9 IS NULL OR EXISTS (SELECT 1 FROM job_tags WHERE seq = job.seq AND tag = 'suite=' || ?9))"
        " AND (coalesce(?10, ?11) IS NULL OR EXISTS (SELECT 1 FROM job_tags WHERE seq = job.seq"
        "  AND tag >= 'created=' || coalesce(?10, '') AND tag < 'created=' || coalesce(?11, '~')))"
        " AND %s ORDER BY seq DESC LIMIT ?6",
        filter->id_prefix ? "seq IN (SELECT seq FROM jobs WHERE id BETWEEN lower(?12) AND lower(?12) || '~')"
                          : "?12 IS NULL");
    return store_read(store,
                      json_pack("[sIooooioooooo]", sql, (json_int_t)filter->before, json_text(filter->state),
                                json_text(filter->verdict), json_text(filter->device), json_text(filter->label),
                                filter->limit, printed(filter->matching), printed(filter->not_matching),
                                json_text(filter->suite), json_time(filter->since), json_time(filter->until),
                                json_text(filter->id_prefix)));
}

json_t *records_find_job(Store *store, const char *id)
{
    return store_read(store, json_pack("[so]",
                                       "SELECT document FROM jobs WHERE id = lower(?) AND json_valid(document)",
                                       json_text(id)));
}

json_t *records_find_job_by_key(Store *store, const char *idempotency_key)
{
    return store_read(store, json_pack("[so]", "SELECT id, fingerprint FROM jobs WHERE idempotency_key = ?",
                                       json_text(idempotency_key)));
}

json_t *records_unfinished_jobs(Store *store)
{
    return store_read(store, json_pack("[s]", "SELECT seq, created, id, idempotency_key, fingerprint"
                                              " FROM unfinished JOIN jobs USING (seq) ORDER BY seq"));
}

json_t *records_job_request(Store *store, int64_t seq)
{
    return store_read(store,
                      json_pack("[sI]", "SELECT request FROM unfinished WHERE seq = ?", (json_int_t)seq));
}

json_t *records_states(Store *store)
{
    return store_read(
        store, json_pack("[so]",
                         "SELECT name, document FROM states WHERE name NOT IN (SELECT key FROM json_each(?1))"
                         " UNION ALL SELECT key, value FROM json_each(?1)",
                         printed(store_reserved_states(store))));
}

json_t *records_list_events(Store *store, const char *device, int64_t before, int limit)
{
    return store_read(store, json_pack("[sIs?i]",
                                       "SELECT seq, device, document FROM events WHERE seq < ?1"
                                       " AND (?2 IS NULL OR device = ?2) ORDER BY seq DESC LIMIT ?3",
                                       (json_int_t)before, device, limit));
}

const char *row_text(const json_t *row, size_t column)
{
    return json_string_value(json_array_get(row, column));
}

int64_t row_integer(const json_t *row, size_t column)
{
    return json_integer_value(json_array_get(row, column));
}

json_t *row_document(const json_t *row, size_t column)
{
    return json_loads(row_text(row, column), 0, NULL);
}
