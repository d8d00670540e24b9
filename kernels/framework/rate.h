// A speed that the daemon judges, and the drill that spoils it.
#pragma once

#include "kernels/framework/run.h"

typedef struct Rate {
    double work, seconds;
    double ceiling;     // work a second at best; 0 when unknown
    double floor_share; // of the ceiling, for work that is long beside a launch
    unsigned timings;   // that were added up to give `seconds`; 0 is 1
    // For work that follows the SM clock and is steady enough to be compared closely: the clock that it ran at,
    // as a share of the highest. Otherwise 0.
    double clock_share;
    // Optional. A rate is compared only with past ones of the same method, so change this along with the way
    // that the rate is measured.
    const char *method;
    double floor; // work a second, where there is no ceiling to take a share of; 0 for none
} Rate;

// Work that is too brief to judge gives only a metric.
void rate_report(Run *run, const char *name, Rate rate);
// In a slow drill that gives no `speed`, queues a delay that puts this work well under its floor. `seconds` is
// not used.
void rate_drill(Run *run, Rate rate);
