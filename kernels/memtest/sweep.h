// One pass over device memory that writes known data, compares it, or does both, at the memory's full speed.
// Only counts and a few pieces of evidence come back.
#pragma once

#include "kernels/memtest/region.h"

typedef enum Access { ACCESS_WRITE, ACCESS_INVERT, ACCESS_READ, ACCESSES } Access;

typedef struct Sweep {
    Access access; // to invert is to compare, and then to write the complement
    bool descending;
    uint32_t shift; // moves each stretch to a later block, and so to another SM
} Sweep;

typedef struct Sweeper {
    Run *run;
    Findings *on_device, *found, *none;
    uint64_t counted; // of the words that `on_device` says were compared
    uint64_t queued;  // words to be compared since the last report
} Sweeper;

Sweeper sweeper_open(Run *run);
void sweep_queue(Sweeper *sweeper, Sweep sweep, Region region, Data data);
// Waits, and leaves in `found` what the sweeps since the last wait found.
int sweep_wait(Sweeper *sweeper);
// Puts `found` in the report. Each piece of evidence gets the members of `place`, which is taken, and `where`
// completes "3 wrong words ...".
int sweep_report(Sweeper *sweeper, json_t *place, const char *where);

// Each adds to `place` and returns it: a word's address, or the SM and the two values.
json_t *sighting_evidence(json_t *place, const Sighting *sighting);
json_t *sweep_place(json_t *place, uint64_t word);
// A copy of `place`, which may be NULL, with all that is known of a wrong word.
json_t *sweep_evidence(json_t *place, const Sighting *sighting);
// Plants the run's data fault in a word that held POISON before it was written.
void sweep_plant(Run *run, Region region, uint64_t word, json_t *place);
