// Runs checks in this process, on emulated devices, as the runner does.
//
//     AUTO_JSON result = TRIAL("vector_add", .params = "{'elements': 7}", .inject = "{'kind': 'zero'}");
//     assert_located(result);
//
// JSON is written with single quotes.
#pragma once

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernels/framework/run.h"

enum { TRIAL_MAX_DEVICES = 8 };

typedef struct Trial {
    const char *check;
    const char *params; // the defaults are filled in
    const char *inject; // without "check"; planted in the first device
    uint64_t seed;
    size_t devices;      // for a check with `team`; 0 is 1
    const char *nvlinks; // those of every device, or a list with each one's; 18 to a switch by default
    bool share;
    int (*checkpoint)(Run *run); // optional
} Trial;

// The first device's result.
#define TRIAL(...) trial_run((Trial){__VA_ARGS__})

static inline json_t *trial_json(const char *quoted)
{
    if (!quoted)
        return NULL;
    AUTO_FREE char *text = xstrdup(quoted);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    json_t *value = NULL;
    Error error;
    if (json_parse(text, strlen(text), &value, &error) < 0)
        fail_msg("%s: %s", text, error.text);
    return value;
}

// Rigs last as long as the program, as a runner's do, so a check meets what the last one left behind.
static inline Rig *trial_rig(size_t index)
{
    static Rig rigs[TRIAL_MAX_DEVICES];
    if (!rigs[index].device) {
        AUTO_FREE char *uuid = xasprintf("EMU-%zu", index);
        Device *device = NULL;
        Error error;
        assert_int_equal(device_open_emulated(uuid, &device, &error), 0);
        assert_int_equal(rig_open(&rigs[index], device), 0);
    }
    rigs[index].device->status = 0; // a crash would have ended a runner
    return &rigs[index];
}

static inline Fault trial_fault(Trial trial)
{
    Fault fault = {.kind = FAULT_NONE};
    AUTO_JSON inject = trial_json(trial.inject);
    if (!inject)
        return fault;
    const Check *check = NULL;
    Error error;
    json_object_set_new(inject, "check", json_string(trial.check));
    if (fault_read("inject", inject, &check, &fault, &error) < 0)
        fail_msg("%s", error.text);
    return fault;
}

static inline int trial_go_on(Run *run)
{
    return 0;
}

// Stands in for the daemon between the members of a team, each of which has a thread.
typedef struct TrialRoom {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t present, waiting, meetings;
    json_t *offers, *met;
} TrialRoom;

static inline void trial_end_meeting_if_complete(TrialRoom *room)
{
    if (room->waiting < room->present)
        return;
    json_replace(&room->met, json_deep_copy(room->offers));
    for (size_t rank = 0; rank < json_array_size(room->offers); rank++)
        json_array_set_new(room->offers, rank, json_null());
    room->waiting = 0;
    room->meetings++;
    pthread_cond_broadcast(&room->changed);
}

static inline json_t *trial_meet(Run *run, json_t *mine)
{
    TrialRoom *room = run->owner;
    pthread_mutex_lock(&room->lock);
    const size_t earlier = room->meetings;
    json_array_set(room->offers, run->team.rank, mine);
    room->waiting++;
    trial_end_meeting_if_complete(room);
    while (room->meetings == earlier)
        pthread_cond_wait(&room->changed, &room->lock);
    json_t *values = json_deep_copy(room->met);
    pthread_mutex_unlock(&room->lock);
    return values;
}

static inline void *trial_member(void *argument)
{
    Run *run = argument;
    TrialRoom *room = run->owner;
    run_start(run);
    run_finish(run);
    pthread_mutex_lock(&room->lock);
    room->present--;
    trial_end_meeting_if_complete(room);
    pthread_mutex_unlock(&room->lock);
    return NULL;
}

static inline json_t *trial_members(Trial trial, size_t count)
{
    AUTO_JSON nvlinks =
        trial_json(trial.nvlinks ? trial.nvlinks : "{'link_bytes_per_s': 25e9, 'ends': {'switch': 18}}");
    json_t *members = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(members,
                              json_pack("{ss sI so sO}", "uuid", trial_rig(i)->device->info.uuid, "index",
                                        (json_int_t)i, "pci_bus_id", json_sprintf("bus-%zu", i), "nvlinks",
                                        json_is_array(nvlinks) ? json_array_get(nvlinks, i) : nvlinks));
    return members;
}

// Every device's result. The check must give back all that it took.
static inline json_t *trial_run_all(Trial trial)
{
    const Check *check = check_find(trial.check);
    assert_non_null(check);
    AUTO_JSON given = trial_json(trial.params);
    AUTO_JSON params = NULL;
    Error error;
    if (check_read_params(check, given, &params, &error) < 0)
        fail_msg("%s", error.text);

    const size_t count = MAX(trial.devices, 1);
    Run runs[TRIAL_MAX_DEVICES];
    AUTO_JSON members = trial_members(trial, count);
    TrialRoom room = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, count, .offers = json_array()};
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(room.offers, json_null());
        runs[i] = (Run){.check = check,
                        .params = params,
                        .rig = trial_rig(i),
                        .seed = trial.seed,
                        .fault = i == 0 ? trial_fault(trial) : (Fault){.kind = FAULT_NONE},
                        .share = trial.share,
                        .checkpoint = trial.checkpoint ? trial.checkpoint : trial_go_on,
                        .meet = trial_meet,
                        .owner = &room,
                        .team = {i, count, members}};
    }
    const uint64_t free_before = device_free_bytes(trial_rig(0)->device);
    pthread_t threads[TRIAL_MAX_DEVICES];
    for (size_t i = 1; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, trial_member, &runs[i]), 0);
    trial_member(runs);
    for (size_t i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    json_decref(room.offers);
    json_decref(room.met);
    assert_int_equal(device_free_bytes(trial_rig(0)->device), free_before);

    json_t *results = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(results, run_result(&runs[i]));
        run_dispose(&runs[i]);
    }
    return results;
}

static inline json_t *trial_run(Trial trial)
{
    AUTO_JSON results = trial_run_all(trial);
    return json_incref(json_array_get(results, 0));
}

static inline json_t *result_metric(const json_t *result, const char *name)
{
    return json_object_get(json_object_get(result, "metrics"), name);
}

static inline void assert_result(const json_t *result, bool holds, const char *expectation)
{
    AUTO_FREE char *text = json_print(result);
    if (!holds)
        fail_msg("expected %s of %s", expectation, text);
}

static inline void assert_status(const json_t *result, const char *status)
{
    assert_result(result, streq(json_get_text(result, "status"), status), status);
}

static inline void assert_skipped(const json_t *result, const char *reason)
{
    assert_result(result, streq(json_get_text(result, "reason"), reason), reason);
}

static inline bool evidence_names(const json_t *evidence, const json_t *place)
{
    JSON_EACH_MEMBER (key, value, place)
        if (!json_equal(value, json_object_get(evidence, key)))
            return false;
    return json_object_size(place) > 0;
}

// The check failed, and some piece of evidence names the place of the fault.
static inline void assert_located(const json_t *result)
{
    assert_status(result, "fail");
    bool named = false;
    JSON_EACH (evidence, json_object_get(result, "evidence"))
        named |= evidence_names(evidence, json_object_get(result, "planted"));
    assert_result(result, named, "evidence that names the planted place");
}

static inline bool result_is_slow(const json_t *result)
{
    JSON_EACH_MEMBER (name, rate, json_object_get(result, "rates"))
        if (json_get_number(rate, "value") < json_get_number(rate, "floor"))
            return true;
    return false;
}

static inline void assert_fault_shows(Trial trial, FaultKind kind)
{
    AUTO_FREE char *inject = xasprintf("{'kind': '%s'}", fault_names[kind]);
    trial.inject = inject;
    AUTO_JSON result = trial_run(trial);
    if (kind == FAULT_SLOW)
        assert_result(result, result_is_slow(result), "a rate under its floor");
    else if (kind == FAULT_CRASH)
        assert_skipped(result, "unavailable");
    else if (kind == FAULT_LOST_LAUNCH)
        assert_result(result, !streq(json_get_text(result, "status"), "pass"), "no pass");
    else
        assert_located(result);
}

// With each of `seeds` seeds: the check passes, and every fault that it takes shows, but a hang, which would
// never return.
static inline void assert_passes_and_finds_faults(Trial trial, uint64_t seeds)
{
    const unsigned faults = (check_find(trial.check)->faults | TAKES(FAULT_LOST_LAUNCH)) & ~TAKES(FAULT_HANG);
    for (uint64_t i = 0; i < seeds; i++, trial.seed++) {
        AUTO_JSON result = trial_run(trial);
        assert_status(result, "pass");
        assert_result(result, !result_is_slow(result), "no rate under its floor");
        for (unsigned kind = 0; kind < FAULT_NONE; kind++)
            if (faults & TAKES(kind))
                assert_fault_shows(trial, (FaultKind)kind);
    }
}
