// Decides which nodes gpuvet pairs tests together in each round, and what the results say about each node. It
// starts nothing and prints nothing.
#pragma once

#include "api/client/outcome.h"

enum { MOST_ROUNDS = 8 };

// Worst first.
typedef enum Standing {
    NODE_BAD,     // failed again with a good partner
    NODE_SUSPECT, // its pairs failed or were slow, and that may be its partners' fault
    NODE_UNTESTED,
    NODE_SLOW,         // slow again with a good partner
    NODE_INTERMITTENT, // its pair failed or was slow, and both nodes passed with other partners
    NODE_GOOD,
} Standing;

// What one node reported. OUTCOME_INCONCLUSIVE means that it could not take part.
typedef struct Side {
    Outcome outcome;
    double rate; // in bytes per second
    char *message;
    bool own_fault; // its daemon put the failure down to one of its own GPUs
} Side;

typedef struct Member Member;

typedef struct Pair {
    Member *members[2];
    Side sides[2];
    int round; // from 1
    Outcome outcome;
    double rate, median; // the median is 0 if there were too few pairs for one
} Pair;

struct Member {
    const char *name;
    Standing standing;
    const char *excuse; // why it could not take part, after which it is left out
    Pair *pairs[MOST_ROUNDS];
    size_t pair_count;
};

typedef struct Pairing {
    Member *members;
    Pair *pairs; // of all rounds
    size_t member_count, pair_count;
    size_t round_start; // the present round's first pair
    int round;
    double tolerance; // a pair is slow if it is more than this many percent below the median
} Pairing;

// Borrows the names.
Pairing pairing_new(const json_t *names, double tolerance);
void pairing_dispose(Pairing *pairing);

// Adds the next round's pairs, for the caller to fill in their sides. False if there is nothing more to learn.
bool pairing_plan(Pairing *pairing);
void pairing_judge(Pairing *pairing);
// That of the worst node.
Outcome pairing_verdict(const Pairing *pairing);

Member *member_partner(const Member *member, const Pair *pair);
