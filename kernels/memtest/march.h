// Sequences of sweeps that test memory.
#pragma once

#include "kernels/framework/rate.h"
#include "kernels/memtest/sweep.h"

#define MARCH_RATE_NAME "bandwidth_bytes_per_s"

typedef enum Pattern { PATTERN_MARCH, PATTERN_SOLID, PATTERN_CHECKERBOARD, PATTERN_RETENTION } Pattern;
extern const char *const pattern_names[];

typedef struct March {
    Sweeper *sweeper;
    Span span;
    Pattern pattern;
    uint64_t seed;
    double hold_s; // for retention
    bool plant;    // the run's fault, if it has one
    bool replay;   // on other SMs, and with nothing reported
    bool last;     // nothing follows, so regions are freed as they pass

    Findings found;
    // Of the quickest sweep of a region of each kind so far, through any number of runs; 0 for none.
    double best_s_per_byte[ACCESSES];
    // The same for a sweep of the whole span, which takes as long as its regions together.
    double best_whole_s_per_byte[ACCESSES];
} March;

// A span that is only planned is allocated on the way.
int march_run(March *march);
// Whether the span is so much larger than the L2 cache that every read comes from memory.
bool march_passes_cache(const Run *run, const Span *span);
// The bytes that the six sweeps of March C- move, and the time they take at their quickest.
Rate march_rate(const March *march);
// The same bytes a second, by the quickest sweeps of the whole span.
double march_whole_bytes_per_s(const March *march);
// What wrong words follow, given a march and its replay: "address", "sm", "nothing" or "unclear".
const char *march_blame(const Findings *first, const Findings *replay);
