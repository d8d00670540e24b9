// Runs a check's tests on every SM, as one survey each (survey.h). It reports what was covered, which SM and
// unit were wrong, and whether the error came back when the test was repeated.
#pragma once

#include "kernels/sm/survey.h"

typedef enum Agreement {
    AGREEMENT_REACHED,
    AGREEMENT_NONE,        // no answer has a majority of the SMs
    AGREEMENT_AGAINST_CPU, // all SMs gave the same answer, and the CPU another
} Agreement;

// A judge decides from a survey's records which SMs were wrong.
struct SmJudge {
    const char *verb, *noun; // "SM 57 gave 4 wrong FP32 results"
    // Optional. Works out what to expect while the GPU is busy.
    void (*prepare)(Survey *survey);
    // Optional. Decides what is right, once at least two reports are in.
    Agreement (*settle)(Survey *survey);
    uint64_t (*count_wrong)(const Survey *survey, const BlockRecord *record);
    // These two return fields for the result's JSON. They say where within the SM a drill's fault was planted,
    // and where a record's first error was.
    json_t *(*planted)(const Survey *survey);
    json_t *(*evidence)(const Survey *survey, const BlockRecord *record);
    // Optional. Launches the survey again to learn more, and adds that to a piece of evidence.
    int (*refine)(Survey *survey, json_t *evidence);
};

// How many launches are queued at once. The GPU runs them while the CPU computes the right answers for the
// first. There are few, because a tenant that arrives has to wait for them.
enum { SURVEYOR_MARKS = 6 };

// The state that a check keeps from one round to the next. It does not need to be closed.
typedef struct Surveyor {
    Run *run;
    Survey surveys[SURVEYOR_MARKS];
    json_t *operations; // on each SM, by unit; the report owns it
    uint32_t fewest_sms;
    double cycles, nanoseconds;
} Surveyor;

typedef struct SmRound {
    const SmTest *tests;
    size_t count;
    unsigned passes; // through all of the tests, each with other operands; 0 is 1
    // Set this for tests whose threads work together. On an architecture that they have never run on, a
    // mismatch could be our own bug, so there it fails the check only if it comes back on the same SM.
    bool cautious;
} SmRound;

// Why the device lacks hardware that came with architecture `since`, or NULL when it has it.
const char *sm_lacking(const Run *run, int since);
// Likewise for wgmma, which no chip after Hopper has.
const char *sm_lacking_wgmma(const Run *run);
// 1 on chips with full-speed FP64 units. The others take 32 or 64 times as long, so they get a share of the
// work.
double sm_fp64_share(const Run *run);

// Takes the run's marks from `first_mark` on.
int surveyor_open(Surveyor *surveyor, Run *run, unsigned first_mark);
// Returns when every test has been judged, or after the first pass that found an error. With `plant`, a drill's
// fault goes into the first pass.
int surveyor_run(Surveyor *surveyor, SmRound round, uint64_t seed, bool plant);

// Does all that a check's `run` has to: it runs rounds until the check's `duration_s` is up.
int sm_sweep(Run *run, SmRound round);
