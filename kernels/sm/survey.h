// A survey runs one test with one seed on every SM. CUDA cannot choose the SM on which a block runs, so each
// block reports where it ran, and the test is launched again until every SM has reported. A block that
// pre-emption moved to another SM does not count.
#pragma once

#include "kernels/framework/run.h"
#include "kernels/sm/fold.h"

typedef struct SmJudge SmJudge;

typedef struct SmTest {
    const char *unit;    // in messages, evidence and coverage; several tests may share one
    const char *lacking; // why this device cannot run the test, or NULL
    const Kernel *kernel;
    const SmJudge *judge;
    uint32_t threads, shared_bytes, steps;
    uint32_t variant; // the kernel's own
    void *buffer;     // likewise
    // These three count what one block does in one step: the values in which a drill can plant its fault, the
    // values that are compared, and the operations.
    uint32_t places, compared, operations;
    unsigned value_bytes;
    bool floating;

    // For the judge in digest.h.
    uint32_t streams;
    void (*reference)(const SmArgs *args, Fold *folds); // one fold a stream; NULL leaves it to a vote
    const char *const *result_names;                    // optional: what each of a step's results is
    const char *const *stage_names;                     // optional
    uint32_t stages;                                    // that have a digest; 0 is 1
} SmTest;

typedef struct Survey {
    Run *run;
    const SmTest *test;
    SmArgs args;
    unsigned mark;
    BlockRecord *fetched;
    // One record from each SM that has reported. All surveys share this buffer, so it is valid only until the
    // next survey_collect.
    BlockRecord *reports;
    uint32_t report_count;
    bool lacks_code;                    // the kernel was built for an older chip, and did nothing
    uint32_t expected[SM_MOST_THREADS]; // the judge's
} Survey;

// Gives each survey its buffers and one of the run's marks, from `first_mark` on.
int surveys_open(Run *run, Survey *surveys, unsigned count, unsigned first_mark);

// Sets the survey up for a test, with nothing planted or traced.
void survey_reset(Survey *survey, const SmTest *test, uint64_t seed);
void survey_launch(Survey *survey);
// Waits for the launch, and repeats it a bounded number of times while an SM is missing. A block that did not
// report at all makes the check a warning, even if the next launch makes up for it.
int survey_collect(Survey *survey);

uint32_t record_sm(const BlockRecord *record);
// NULL when that SM has not reported.
const BlockRecord *survey_report_of(const Survey *survey, uint32_t sm);
