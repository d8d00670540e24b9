// The SQLite database. The loop reads through one connection; a thread writes through another, so that no disk
// sync ever holds up the API. records.h says what is kept in it.
#pragma once

#include <systemd/sd-event.h>

#include "base/json.h"

#define STORE_SYNC_PATIENCE (500 * MILLISECOND)

typedef struct Store Store;

// Called on the loop, in the order of the writes. `failure` is NULL, or why nothing was written.
typedef void StoreDone(void *owner, const char *failure);

// Fails for a state folder that another daemon has, and for a database from a newer version. A damaged database
// is moved aside. One that cannot be opened gives a store whose every write fails.
int store_open(const char *state_dir, sd_event *loop, Store **result, Error *error);
// Finishes the writes that are queued, and calls their `done`.
void store_close(Store *store);

// Tries a write at this interval, so that a full or read-only disk shows while there are no jobs. Returns true
// when it has put an empty database in the place of one that was found damaged.
bool store_maintain(Store *store, Micros trial_interval);

// Where the damaged database is that this one took the place of when it was opened, or NULL.
const char *store_moved_aside(const Store *store);
// {name: document}: states from before this start that are newer than the database's. See reserve.h.
const json_t *store_reserved_states(const Store *store);
// Whether what was stored before this start could be read.
bool store_is_open(const Store *store);
// Why a write failed, until the disk takes a large one again; or NULL.
const char *store_trouble(const Store *store);

// Takes `statements`, [[SQL, argument...], ...], and writes all or none. A write survives the daemon's death as
// soon as it is done, and a `durable` one the node's too. `done` may be NULL.
void store_write(Store *store, json_t *statements, bool durable, StoreDone *done, void *owner);
// Takes `statements` that change a few rows, and writes them again and again until they change none. Then it
// shrinks the file, also in steps. Other writes go between the steps.
void store_prune(Store *store, json_t *statements);
// Whether the durable writes that were asked for before the ticket was taken are over. A disk that hangs stops
// counting after STORE_SYNC_PATIENCE.
uint64_t store_sync_ticket(const Store *store);
bool store_has_synced(const Store *store, uint64_t ticket);

// Takes one statement, and returns its rows as arrays; NULL when the database cannot be read.
json_t *store_read(Store *store, json_t *statement);
