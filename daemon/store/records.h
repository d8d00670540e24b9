// What the store keeps, and the SQL for it. Documents are JSON text. The `records_add_*` functions append to
// the statements of one store_write; the others return NULL when the database cannot be read.
#pragma once

#include "daemon/store/store.h"

// Each shelf of the history has its own allowance, so that the jobs of one cannot push out another's. The
// numbers are stored.
typedef enum Shelf { SHELF_ORDINARY, SHELF_FAILURES, SHELF_TENANTS, SHELVES } Shelf;

typedef struct JobRecord {
    int64_t seq;
    const char *id, *state, *verdict;
    bool ended;
    Shelf shelf;
    Micros time; // when it was made; once it has ended, when that was by the history's clock
    const char *idempotency_key, *fingerprint;
    const char *document;
} JobRecord;

// A job is unfinished from when it has a request until it has ended.
void records_add_job(json_t *statements, const JobRecord *job);
void records_add_job_request(json_t *statements, int64_t seq, const char *request);
// What a listing can filter by: a device's UUID, a label as KEY or KEY=VALUE, the suite, and when it was
// created.
void records_add_job_tag(json_t *statements, int64_t seq, const char *name, const char *value);
// Release 0.1 stored no tags for the suite and the time of creation. This adds them to a few jobs, so pass the
// statements to store_prune, which repeats them.
void records_add_missing_tags(json_t *statements);
// A GPU's state under its UUID, or the node's.
void records_add_state(json_t *statements, const char *name, const json_t *document);
void records_add_event(json_t *statements, const char *device, const json_t *document);
// On each shelf, deletes all but the `jobs` that ended last, and all that are older than `days`. Failures may
// be twelve times as old. `now` is from jobs_history_time. Jobs whose ids are in `spared` are never deleted.
// This deletes only a few jobs, so pass the statements to store_prune, which repeats them.
void records_add_pruning(json_t *statements, int jobs, int days, Micros now, const json_t *spared);

typedef struct JobFilter {
    const char *state, *verdict, *device, *label, *suite, *id_prefix; // NULL for any
    Micros since, until;                                              // of its creation, or 0
    int64_t before;                                                   // a seq
    int limit;
    json_t *matching, *not_matching; // seqs whose stored state and verdict are out of date
} JobFilter;

int64_t records_last_job(Store *store);
// The latest `time` of a job that has ended, or 0.
Micros records_last_end(Store *store);
// Rows of [seq, id], newest first.
json_t *records_list_jobs(Store *store, const JobFilter *filter);
// No row or one: [document]. A document that damage has made invalid counts as absent.
json_t *records_find_job(Store *store, const char *id);
// No row or one: [id, fingerprint].
json_t *records_find_job_by_key(Store *store, const char *idempotency_key);
// Rows of [seq, time, id, idempotency_key, fingerprint], oldest first.
json_t *records_unfinished_jobs(Store *store);
// No row or one: [request].
json_t *records_job_request(Store *store, int64_t seq);
// Rows of [name, document].
json_t *records_states(Store *store);
// Rows of [seq, device, document], newest first. `device` may be NULL.
json_t *records_list_events(Store *store, const char *device, int64_t before, int limit);

const char *row_text(const json_t *row, size_t column);
int64_t row_integer(const json_t *row, size_t column);
json_t *row_document(const json_t *row, size_t column);
