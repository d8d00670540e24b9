// Judges tests whose threads fold their results (fold.h): against the CPU where the test has a reference, and
// otherwise against what most SMs gave.
#pragma once

#include "kernels/sm/sweep.h"

extern const SmJudge judge_of_digests;

// The parameter that sizes such tests.
#define OPERATIONS_PARAM(preset)                                                                               \
    {                                                                                                          \
        "operations", "How much work each SM does in a round, for each unit", PARAM_INTEGER, preset, 1e4, 1e12 \
    }

// A round's work is split into passes, so that no launch is long however much the run asks for. On an H100 a
// launch takes at most 10 ms, which leaves the slowest chip far from looking hung. The emulated device does a
// small share of the work.
typedef struct Passes {
    unsigned count;
    double size; // each pass's share of the parameter
} Passes;
Passes digest_passes(const Run *run, const char *param, double most_in_a_pass);

// Fills in a test's sizes, so that one launch does about `operations` on each SM. `results` is how many results
// one thread has in one step. Set `test->operations` to one thread's operations in one step first.
void digest_test_size(SmTest *test, const Run *run, uint32_t results, double operations);
