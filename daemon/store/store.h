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

// Makes a trial write every `trial_interval`, so that a full or read-only disk is noticed while there are no
// jobs. Returns true if it has just replaced a damaged database with an empty one.
bool store_maintain(Store *store, Micros trial_interval);

// If store_open found the database damaged, the path to which it was moved. Otherwise NULL.
const char *store_moved_aside(const Store *store);
// {name: document}: states from before this start that are newer than the database's. See reserve.h.
const json_t *store_reserved_states(const Store *store);
// Whether what was stored before this start could be read.
bool store_is_open(const Store *store);
// Why a write failed, until the disk takes a large one again; or NULL.
const char *store_trouble(const Store *store);

// Takes `statements`, [[SQL, argument...], ...], and writes all or none of them. A write that is done survives
// a crash of the daemon, and a `durable` one also survives a crash of the node. `done` may be NULL.
void store_write(Store *store, json_t *statements, bool durable, StoreDone *done, void *owner);
// Takes `statements` that change a few rows, and writes them again and again until they change none. Then it
// shrinks the file, also in steps. Other writes go between the steps.
void store_prune(Store *store, json_t *statements);
// Take a ticket, and later ask whether all durable writes that were queued before it have ended. If the disk
// hangs, the answer becomes yes after STORE_SYNC_PATIENCE.
uint64_t store_sync_ticket(const Store *store);
bool store_has_synced(const Store *store, uint64_t ticket);

// Takes one statement, and returns its rows as arrays; NULL when the database cannot be read.
json_t *store_read(Store *store, json_t *statement);
