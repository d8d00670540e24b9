#include "daemon/store/database.h"

#include <sqlite3.h>
#include <stdlib.h>

// Migration N takes a database from version N to N + 1. Released entries never change: add one.
static const char *const migrations[] = {
    "CREATE TABLE jobs (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, state TEXT NOT NULL, verdict TEXT,"
    "  failure INTEGER NOT NULL, created INTEGER NOT NULL, idempotency_key TEXT, fingerprint TEXT,"
    "  document TEXT NOT NULL CHECK (json_valid(document)));"
    // Listing walks this instead of the documents.
    "CREATE INDEX jobs_in_brief ON jobs (seq, state, verdict, failure, created, id);"
    "CREATE INDEX jobs_by_key ON jobs (idempotency_key) WHERE idempotency_key IS NOT NULL;"
    "CREATE TABLE job_tags (seq INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, tag TEXT NOT NULL,"
    "  PRIMARY KEY (seq, tag)) WITHOUT ROWID;"
    "CREATE TABLE unfinished (seq INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,"
    "  request TEXT NOT NULL CHECK (json_valid(request)));"
    "CREATE TABLE states (name TEXT PRIMARY KEY, document TEXT NOT NULL CHECK (json_valid(document)));"
    "CREATE TABLE events (seq INTEGER PRIMARY KEY, device TEXT,"
    "  document TEXT NOT NULL CHECK (json_valid(document)));"
    "CREATE TABLE trial (filler BLOB);",
};

// These run at the start. They also test the CHECK constraints, and so find damage inside a document. The table
// of jobs is left out, because it can take up gigabytes and does not decide health. Damage to a job is found
// when it is read.
static const char *const checks[] = {"PRAGMA quick_check(states)", "PRAGMA quick_check(events)",
                                     "PRAGMA quick_check(unfinished)"};

#define SHRINKABLE "PRAGMA auto_vacuum = INCREMENTAL"

enum { MAX_PREPARED = 48, BUSY_MILLISECONDS = 20 };

struct Database {
    sqlite3 *handle;
    sqlite3_stmt *prepared[MAX_PREPARED];
};

static int failure(const Database *database, Error *error)
{
    const int code = sqlite3_errcode(database->handle);
    const char *message = sqlite3_errmsg(database->handle);
    if (code == SQLITE_READONLY)
        return error_set(error, -EIO, "the database is read-only; fix that and restart gpuvetd");
    return error_set(error, code == SQLITE_CORRUPT || code == SQLITE_NOTADB ? -EBADMSG : -EIO, "%s", message);
}

static sqlite3_stmt *prepare(Database *database, const char *sql)
{
    sqlite3_stmt **slot = database->prepared;
    for (; *slot && slot < database->prepared + MAX_PREPARED - 1; slot++)
        if (streq(sqlite3_sql(*slot), sql))
            return *slot;
    sqlite3_finalize(*slot);
    sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, slot, NULL);
    return *slot;
}

static json_t *current_row(sqlite3_stmt *prepared)
{
    json_t *row = json_array();
    for (int i = 0; i < sqlite3_column_count(prepared); i++)
        json_array_append_new(row, sqlite3_column_type(prepared, i) == SQLITE_INTEGER
                                       ? json_integer(sqlite3_column_int64(prepared, i))
                                       : json_text((const char *)sqlite3_column_text(prepared, i)));
    return row;
}

int database_run(Database *database, const json_t *statement, json_t *rows, Error *error)
{
    sqlite3_stmt *prepared = prepare(database, json_string_value(json_array_get(statement, 0)));
    if (!prepared)
        return failure(database, error);
    for (int i = 1; i < (int)json_array_size(statement); i++) {
        const json_t *argument = json_array_get(statement, (size_t)i);
        if (json_is_string(argument))
            sqlite3_bind_text(prepared, i, json_string_value(argument), (int)json_string_length(argument),
                              NULL);
        else if (json_is_integer(argument))
            sqlite3_bind_int64(prepared, i, json_integer_value(argument));
    }
    int code;
    while ((code = sqlite3_step(prepared)) == SQLITE_ROW)
        if (rows)
            json_array_append_new(rows, current_row(prepared));
    const int status = code == SQLITE_DONE ? 0 : failure(database, error);
    sqlite3_reset(prepared);
    sqlite3_clear_bindings(prepared);
    return status;
}

int database_exec(Database *database, const char *sql, Error *error)
{
    return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : failure(database, error);
}

// The first column of the first row.
static int ask(Database *database, const char *sql, json_t **answer, Error *error)
{
    AUTO_JSON statement = json_pack("[s]", sql);
    AUTO_JSON rows = json_array();
    TRY(database_run(database, statement, rows, error));
    *answer = json_incref(json_array_get(json_array_get(rows, 0), 0));
    return 0;
}

int database_changes(const Database *database)
{
    return sqlite3_total_changes(database->handle);
}

// Release 0.1 made its database without auto_vacuum, and only a copy of all that it holds can turn that on. New
// jobs wait for the copy, so it is made only of 64 MiB or less. A larger file stays, and its free pages are
// reused.
bool database_shrink(Database *database)
{
    static const char sql[] =
        "SELECT auto_vacuum FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count, pragma_page_size"
        " WHERE freelist_count > max(page_count / 4, 256)"
        " AND (auto_vacuum OR (page_count - freelist_count) * page_size <= 64 << 20)";
    AUTO_JSON mode = NULL;
    Error ignored;
    if (ask(database, sql, &mode, &ignored) < 0 || !mode)
        return false;
    return database_exec(database,
                         json_integer_value(mode) ? "PRAGMA incremental_vacuum(256)" : SHRINKABLE "; VACUUM",
                         &ignored) == 0;
}

static int prepare_to_write(Database *database, Error *error)
{
    AUTO_JSON stored_version = NULL;
    TRY(ask(database, "PRAGMA user_version", &stored_version, error));
    const size_t version = (size_t)json_integer_value(stored_version);
    if (version > ARRAY_LENGTH(migrations))
        return error_set(error, -EPROTO, "its format %zu is from a newer gpuvet; this one knows up to %zu",
                         version, ARRAY_LENGTH(migrations));
    for (size_t i = 0; version > 0 && i < ARRAY_LENGTH(checks); i++) {
        AUTO_JSON soundness = NULL;
        TRY(ask(database, checks[i], &soundness, error));
        if (!streq(json_string_value(soundness), "ok"))
            return error_set(error, -EBADMSG, "%s", json_string_value(soundness));
    }
    if (version == 0)
        TRY(database_exec(database, SHRINKABLE, error));
    // The log reaches this size only under several hundred jobs with no lull between them.
    TRY(database_exec(database,
                      "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA wal_autocheckpoint = 8000;"
                      "PRAGMA journal_size_limit = 40000000; PRAGMA secure_delete = FAST",
                      error));
    for (size_t i = version; i < ARRAY_LENGTH(migrations); i++) {
        AUTO_FREE char *sql = xasprintf("BEGIN; %s PRAGMA user_version = %zu; COMMIT", migrations[i], i + 1);
        TRY(database_exec(database, sql, error));
    }
    return 0;
}

int database_open(const char *path, DatabaseRole role, Database **result, Error *error)
{
    const int flags =
        role == DATABASE_WRITER ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    Database *database = xcalloc(1, sizeof *database);
    int status = sqlite3_open_v2(path, &database->handle, flags | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK
                     ? 0
                     : failure(database, error);
    // Closing must not write to a database that we refuse or move aside. It also leaves the log's two files in
    // place, without which nothing can be read from a disk that is full or read-only.
    if (status == 0) {
        sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        sqlite3_busy_timeout(database->handle, BUSY_MILLISECONDS);
        status = database_exec(database, "PRAGMA cache_size = -512", error);
    }
    if (status == 0 && role == DATABASE_WRITER)
        status = prepare_to_write(database, error);
    if (status < 0) {
        database_close(database);
        return status;
    }
    *result = database;
    return 0;
}

void database_close(Database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < MAX_PREPARED; i++)
        sqlite3_finalize(database->prepared[i]);
    sqlite3_close(database->handle);
    free(database);
}
