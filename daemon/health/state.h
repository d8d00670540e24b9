// The inside of a Health, for this folder alone.
#pragma once

#include "daemon/health/codes.h"

enum { MOST_RULES = 64 };

// What a rule remembers of earlier readings.
typedef struct Watch {
    unsigned samples; // in a row in which its condition held; for a rate, whether it has begun
    Micros since;     // the first of those; for a rate, the start of its window
    double base;      // a rate's counter at the start of its window
    Micros calm_since;
} Watch;

typedef struct ExpectationWatch {
    Watch wrong, absent;
} ExpectationWatch;

typedef struct PortWatch PortWatch;

// What is remembered of one kind of finding, whether or not it stands now. Times are on the wall clock.
typedef struct Memo {
    struct Memo *next;
    char *code, *subject;                 // with no subject it is about all findings of the code
    json_int_t count, strikes, last_seen; // see repeats.c
    json_int_t silenced_until;
} Memo;

struct Health {
    HealthListener listener;
    char *boot_id;
    Finding *findings; // worst first, then oldest first
    Memo *memos;
    int index; // the GPU's, or negative

    // These start afresh after a reboot.
    json_t *xid_counts;
    int64_t most_nvlinks;
    bool released;
    PortWatch *ports;

    Watch watches[MOST_RULES];
    Watch pcie_errors; // in the kernel log
    ExpectationWatch expected_readings[READING_COUNT], expected_versions[VERSIONS];
    Watch port_count;
    bool ports_have_trained;
    Micros cuda_failing_since; // 0 when it is not
    bool awaits_fabric, works_without_fabric;
};

typedef struct Sighting {
    const char *code, *subject, *job, *message;
    const CheckRun *run; // the run that failed, if any
    const char *rate, *detail;
    bool is_echo; // a further report of an event that has been counted
} Sighting;

void finding_raise(Health *health, Moment moment, Sighting seen);
// Where the finding is in the list, or the list's end.
Finding **finding_locate(Health *health, const char *code, const char *subject);
// Gives it this detail, unless it has one.
void finding_add_detail(Finding *finding, const char *detail);
// Adds an empty one if there is none yet.
Memo *memo_of(Health *health, const char *code, const char *subject);

typedef bool IsOver(const Health *health, const Finding *finding, const void *evidence);
// `what` is for the listener. Returns how many were over.
size_t findings_drop_each(Health *health, IsOver *is_over, const void *evidence, const char *what);

// repeats.c. `anew` is true if the finding comes back after it had ended, or after its reset or reboot. Returns
// whether it has just become a repeat offender.
bool repeats_count(Health *health, Moment moment, Finding *finding, bool anew);
void repeats_forgive(Health *health, const Finding *finding);

// silence.c
void silences_apply(Health *health);
// Ends those of `code`, or with NULL all, that last no longer than `wall`.
void silences_end(Health *health, const char *code, Micros wall);

// Takes it into the list.
void finding_insert(Health *health, Finding *finding);
void finding_free(Finding *finding);
// The sensor gave readings. `untestable`: no check can run on this GPU, so none is waited for.
void findings_note_answer(Health *health, bool untestable);
