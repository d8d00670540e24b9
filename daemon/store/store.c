#include "daemon/store/store.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/file.h"
#include "daemon/loop/log.h"
#include "daemon/store/database.h"
#include "daemon/store/folder.h"
#include "daemon/store/reserve.h"

#define RETRY_EVERY SECOND
#define TRIAL_PATIENCE (10 * SECOND)
// A checkpoint copies SQLite's log into the database and waits for the disk, and so would a job that came
// behind it. So the checkpoint is made in a lull, when nothing has been written for this long.
#define LULL SECOND
enum { WORTH_A_CHECKPOINT = 128 };
// If there is never a lull, a job does have to wait for a checkpoint. Flushing the log this often keeps that
// wait short.
enum { BATCHES_PER_FLUSH = 32 };
// After a write has failed, a small one may still fit. The disk counts as working again only once it takes this
// many bytes, which is as much as a large job needs.
enum { ROOM_BYTES = 256 * KIB };

typedef struct Write {
    STAILQ_ENTRY(Write) link;
    json_t *statements;
    bool durable, checkpoint, prunes;
    bool changed, shrank; // what one that prunes has done
    StoreDone *done;
    void *owner;
    char *failure;
} Write;

STAILQ_HEAD(Writes, Write);

struct Store {
    int folder; // locked for as long as we run
    char *path;
    Database *reader, *writer; // replaced only while no write is pending
    atomic_bool damaged;
    Error unopened;
    char *moved_aside, *trouble;
    unsigned pending, writes_in_log;
    bool trying;
    uint64_t syncs_asked, syncs_done;
    Micros syncing_since, tried_at, queued_at;
    int finished_fd;
    sd_event_source *finished_source;

    json_t *reserved; // the states that the reserve held at the start

    Reserve reserve; // the thread's
    pthread_t thread;
    pthread_mutex_t lock; // over what follows
    pthread_cond_t work;
    struct Writes queued, finished;
    bool closing;
};

static int note_damage(Store *store, int status, const Error *error)
{
    if (status == -EBADMSG && !atomic_exchange(&store->damaged, true))
        log_line(LOG_ERR, "%s is damaged: %s", store->path, error->text);
    return status;
}

static int commit(Store *store, const struct Writes *batch, Error *error)
{
    if (!store->writer || store->damaged)
        return error_set(error, -EIO, "%s", store->writer ? "the database is damaged" : store->unopened.text);
    bool durable = false;
    for (const Write *write = STAILQ_FIRST(batch); write; write = STAILQ_NEXT(write, link))
        durable |= write->durable;
    TRY(database_exec(store->writer,
                      durable ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
                              : "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
                      error));
    for (Write *write = STAILQ_FIRST(batch); write; write = STAILQ_NEXT(write, link)) {
        const int changes = database_changes(store->writer);
        JSON_EACH (statement, write->statements)
            TRY(database_run(store->writer, statement, NULL, error));
        write->changed = write->prunes && database_changes(store->writer) != changes;
    }
    return database_exec(store->writer, "COMMIT", error);
}

static void write_batch(Store *store, const struct Writes *batch)
{
    Error error, ignored;
    const bool failed = note_damage(store, commit(store, batch, &error), &error) < 0;
    if (failed && store->writer)
        database_exec(store->writer, "ROLLBACK", &ignored);
    for (Write *write = STAILQ_FIRST(batch); write; write = STAILQ_NEXT(write, link)) {
        // If no database is open, these states lack the findings that it holds, and must not replace them.
        if (store->writer)
            reserve_note(&store->reserve, write->statements, failed);
        if (failed)
            write->failure = xstrdup(error.text);
        else if (write->checkpoint)
            database_exec(store->writer, "PRAGMA wal_checkpoint(PASSIVE)", &ignored);
        else if (write->prunes && !write->changed)
            write->shrank = database_shrink(store->writer);
    }
    reserve_sync(&store->reserve);
}

// Whatever has queued up meanwhile goes into one transaction.
static void *write_until_closed(void *data)
{
    Store *store = data;
    unsigned batches = 0;
    pthread_mutex_lock(&store->lock);
    while (!store->closing || !STAILQ_EMPTY(&store->queued)) {
        if (STAILQ_EMPTY(&store->queued)) {
            pthread_cond_wait(&store->work, &store->lock);
            continue;
        }
        struct Writes batch = STAILQ_HEAD_INITIALIZER(batch);
        STAILQ_CONCAT(&batch, &store->queued);
        pthread_mutex_unlock(&store->lock);
        write_batch(store, &batch);
        if (++batches % BATCHES_PER_FLUSH == 0)
            folder_flush_log(store->path);
        pthread_mutex_lock(&store->lock);
        STAILQ_CONCAT(&store->finished, &batch);
        eventfd_write(store->finished_fd, 1);
    }
    pthread_mutex_unlock(&store->lock);
    return NULL;
}

static void set_trouble(Store *store, const char *trouble)
{
    if (trouble && !store->trouble)
        log_line(LOG_ERR, "the store cannot be written: %s", trouble);
    if (!trouble && store->trouble)
        log_line(LOG_NOTICE, "the store can be written again");
    free(store->trouble);
    store->trouble = trouble ? xstrdup(trouble) : NULL;
}

static void finish(Store *store, Write *write)
{
    if (write->failure)
        set_trouble(store, write->failure);
    store->pending--;
    store->syncs_done += write->durable;
    if (write->durable)
        store->syncing_since = clock_now();
    if (write->done)
        write->done(write->owner, write->failure);
    if (write->shrank)
        store->writes_in_log = WORTH_A_CHECKPOINT;
    if ((write->changed || write->shrank) && !write->failure && !store->closing)
        store_prune(store, json_incref(write->statements));
    free(write->failure);
    json_decref(write->statements);
    free(write);
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *data)
{
    Store *store = data;
    eventfd_t count;
    eventfd_read(fd, &count);
    struct Writes finished = STAILQ_HEAD_INITIALIZER(finished);
    pthread_mutex_lock(&store->lock);
    STAILQ_CONCAT(&finished, &store->finished);
    pthread_mutex_unlock(&store->lock);
    for (Write *write = STAILQ_FIRST(&finished), *next; write; write = next) {
        next = STAILQ_NEXT(write, link);
        finish(store, write);
    }
    return 0;
}

static void enqueue(Store *store, Write described)
{
    Write *write = xcalloc(1, sizeof *write);
    *write = described;
    store->pending++;
    store->queued_at = clock_now();
    store->writes_in_log = write->checkpoint ? 0 : store->writes_in_log + 1;
    if (write->durable && store->syncs_asked++ == store->syncs_done)
        store->syncing_since = clock_now();
    pthread_mutex_lock(&store->lock);
    STAILQ_INSERT_TAIL(&store->queued, write, link);
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->work);
}

void store_write(Store *store, json_t *statements, bool durable, StoreDone *done, void *owner)
{
    enqueue(store, (Write){.statements = must(statements), .durable = durable, .done = done, .owner = owner});
}

void store_prune(Store *store, json_t *statements)
{
    enqueue(store, (Write){.statements = statements, .prunes = true});
}

uint64_t store_sync_ticket(const Store *store)
{
    return store->syncs_asked;
}

bool store_has_synced(const Store *store, uint64_t ticket)
{
    return store->syncs_done >= ticket || clock_now() - store->syncing_since >= STORE_SYNC_PATIENCE;
}

json_t *store_read(Store *store, json_t *statement)
{
    AUTO_JSON taken = must(statement);
    AUTO_JSON rows = json_array();
    Error error;
    if (!store->reader || note_damage(store, database_run(store->reader, taken, rows, &error), &error) < 0)
        return NULL;
    return json_incref(rows);
}

const char *store_moved_aside(const Store *store)
{
    return store->moved_aside;
}

const json_t *store_reserved_states(const Store *store)
{
    return store->reserved;
}

bool store_is_open(const Store *store)
{
    return store->reader != NULL;
}

const char *store_trouble(const Store *store)
{
    return store->trouble;
}

static void close_database(Store *store)
{
    database_close(store->reader);
    database_close(store->writer);
    store->reader = store->writer = NULL;
}

static int connect_both(Store *store, Error *error)
{
    if (folder_is_emptied(store->path))
        return error_set(error, -EBADMSG, "it is empty");
    TRY(database_open(store->path, DATABASE_WRITER, &store->writer, error));
    TRY(database_open(store->path, DATABASE_READER, &store->reader, error));
    AUTO_JSON statement = json_pack("[s]", "SELECT 1 FROM states LIMIT 1");
    AUTO_JSON states = json_array();
    TRY(database_run(store->reader, statement, states, error));
    // After a damaged database was moved aside, the new one soon gets a finding that says so. While it has no
    // states yet, the file that was moved aside is the record, so that a crash cannot lose the finding.
    free(store->moved_aside);
    store->moved_aside = json_array_size(states) == 0 ? folder_last_aside(store->path) : NULL;
    return 0;
}

static int open_database(Store *store, Error *error)
{
    int status = store->damaged ? -EBADMSG : note_damage(store, connect_both(store, error), error);
    if (status == -EBADMSG) {
        close_database(store);
        store->damaged = false;
        status = folder_move_aside(store->path, error) < 0 ? -EIO : connect_both(store, error);
    }
    if (status < 0 && status != -EPROTO) {
        // We could not read the latched findings, so we must not write later either. That would erase them.
        close_database(store);
        error_format(&store->unopened, "%s cannot be opened (%s); fix that and restart gpuvetd", store->path,
                     error->text);
        set_trouble(store, store->unopened.text);
    }
    return status;
}

static void on_tried(void *store, const char *failure)
{
    ((Store *)store)->trying = false;
}

static void on_room_tried(void *store, const char *failure)
{
    on_tried(store, failure);
    set_trouble(store, failure);
}

static void try_writing(Store *store)
{
    store->trying = true;
    store->tried_at = clock_now();
    store_write(store,
                json_pack("[[si]]", "REPLACE INTO trial (rowid, filler) VALUES (1, randomblob(?))",
                          store->trouble ? ROOM_BYTES : 8),
                false, store->trouble ? on_room_tried : on_tried, store);
}

bool store_maintain(Store *store, Micros trial_interval)
{
    const Micros interval = store->trouble ? MIN(RETRY_EVERY, trial_interval) : trial_interval;
    if (store->damaged)
        return store->pending == 0 && open_database(store, &(Error){0}) == 0;
    if (store->trying && !store->trouble && clock_now() - store->tried_at > TRIAL_PATIENCE)
        set_trouble(store, "the disk does not answer");
    if (store->writer && !store->trying && (!store->tried_at || clock_now() - store->tried_at >= interval))
        try_writing(store);
    if (store->writes_in_log >= WORTH_A_CHECKPOINT && !store->trouble && clock_now() - store->queued_at > LULL)
        enqueue(store, (Write){.statements = json_array(), .checkpoint = true});
    return false;
}

int store_open(const char *state_dir, sd_event *loop, Store **result, Error *error)
{
    const int folder = folder_claim(state_dir, error);
    TRY(folder);
    setenv("SQLITE_TMPDIR", state_dir, true); // a container may have no other place to write
    Store *store = xcalloc(1, sizeof *store);
    *store = (Store){.folder = folder, .lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&store->queued);
    STAILQ_INIT(&store->finished);
    store->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sd_event_add_io(loop, &store->finished_source, store->finished_fd, EPOLLIN, on_finished, store) < 0 ||
        pthread_create(&store->thread, NULL, write_until_closed, store) != 0)
        must(NULL);

    store->path = xasprintf("%s/gpuvet.db", state_dir);
    if (open_database(store, error) == -EPROTO) {
        error_add_context(error, "%s", store->path);
        store_close(store);
        return -EPROTO;
    }
    reserve_open(&store->reserve, state_dir);
    store->reserved = json_copy(store->reserve.states);
    JSON_EACH_MEMBER (name, document, store->reserved)
        store_write(store, json_pack("[[ssO]]", RESERVE_STATE_SQL, name, document), true, NULL, NULL);
    *result = store;
    return 0;
}

void store_close(Store *store)
{
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->work);
    pthread_join(store->thread, NULL);
    on_finished(NULL, store->finished_fd, 0, store);
    sd_event_source_unref(store->finished_source);
    file_close(&store->finished_fd);
    // After a clean stop the one file holds everything, for whoever copies it.
    if (store->writer && !store->damaged)
        database_exec(store->writer, "PRAGMA wal_checkpoint(TRUNCATE)", &(Error){0});
    close_database(store);
    file_close(&store->folder);
    reserve_dispose(&store->reserve);
    json_decref(store->reserved);
    free(store->path);
    free(store->moved_aside);
    free(store->trouble);
    free(store);
}
