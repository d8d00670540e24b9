// gpuvetd without its API: the GPUs, the jobs and the store, on one event loop.
//
// Events only record what happened and poke the daemon. One pass then compares how things are with how they
// should be, and acts: it starts and kills children, holds them to their deadlines and moves jobs along. So no
// state depends on the order in which events arrive.
#pragma once

#include <systemd/sd-event.h>
#include <systemd/sd-id128.h>

#include "daemon/gpus/node.h"
#include "daemon/jobs/jobs.h"
#include "daemon/jobs/recovery.h"
#include "daemon/settings/settings.h"
#include "daemon/store/store.h"

struct Daemon {
    sd_event *loop;
    Settings *settings;
    Store *store;
    char host[256], boot_id[SD_ID128_STRING_MAX];
    char *program_folder;
    Node node;
    Jobs jobs;
    Recovery recovery;
    bool stopping;

    uint64_t version; // grows whenever anything may have changed
    // Called after each pass.
    void (*changed)(void *observer);
    void *observer;

    sd_event_source *pass, *tick;
    Micros tick_due, paused;
};

// Takes the settings, also when it fails.
int daemon_new(sd_event *loop, Settings *settings, Daemon **result, Error *error);
// Takes fresh settings.
void daemon_reload(Daemon *daemon, Settings *settings);
// Interrupts running jobs and kills the children. Queued jobs stay in the store for the next start.
void daemon_stop(Daemon *daemon);
bool daemon_is_stopped(const Daemon *daemon);
void daemon_free(Daemon *daemon);

void daemon_poke(Daemon *daemon);
// Runs the pass now if one is due, so that whatever a caller then reads is on its way to the disk.
void daemon_catch_up(Daemon *daemon);
// For the children's deadlines: a clock that stands still while the host keeps the daemon from running.
Micros daemon_attended_time(Daemon *daemon);
Moment daemon_moment(void);
