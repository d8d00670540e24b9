// What a check declares about itself. The daemon validates jobs against this, and the runner executes it.
#pragma once

#include "base/json.h"

typedef struct Run Run;

typedef enum FaultKind {
    FAULT_BIT_FLIP,
    FAULT_ZERO,
    FAULT_NAN,
    FAULT_LOST_WRITE,
    FAULT_ALIAS,
    FAULT_SLOW,
    FAULT_CRASH,
    FAULT_HANG,
    FAULT_LOST_LAUNCH, // no kernel runs; any check takes it, and must then not pass
    FAULT_NONE,
} FaultKind;
extern const char *const fault_names[];

#define TAKES(kind) (1U << (kind))
#define COMMON_FAULTS                                                                           \
    (TAKES(FAULT_BIT_FLIP) | TAKES(FAULT_ZERO) | TAKES(FAULT_LOST_WRITE) | TAKES(FAULT_CRASH) | \
     TAKES(FAULT_HANG))
#define FLOAT_FAULTS (COMMON_FAULTS | TAKES(FAULT_NAN))

typedef enum ParamType {
    PARAM_INTEGER,
    PARAM_NUMBER,
    PARAM_FLAG,
    PARAM_SET,  // some of `choices`; `preset` is a bit mask, with 0 for all
    PARAM_JSON, // the check's own `validate` reads it; absent unless given
} ParamType;

typedef struct Param {
    const char *name, *description;
    ParamType type;
    double preset, min, max;
    const char *const *choices;
    bool zero_is_all; // 0 stands for the largest value
} Param;

// A check with this parameter goes on with fresh seeds until the time is up: see run_another_round.
#define DURATION_PARAM(preset_s)                                                                          \
    {                                                                                                     \
        "duration_s", "Seconds to go on for, with fresh data; 0 is one round", PARAM_NUMBER, preset_s, 0, \
            172800                                                                                        \
    }

// Checks that have a lane and follow each other in a job run as two sequences at once, one in each lane.
typedef enum Lane {
    LANE_NONE,       // it has the GPU to itself
    LANE_ARITHMETIC, // it keeps the SMs busy, and leaves half of their registers and shared memory free
    LANE_MEMORY,     // it moves data, and needs little of the SMs
} Lane;

typedef struct Check {
    const char *name, *description;
    const Param *params; // ends with {0}
    unsigned faults;
    bool aims_at_sm;          // a fault's `sm` means something
    bool intrusive;           // at any size
    bool together;            // starts on all of a job's GPUs at once
    bool team;                // also waits until all of them have come to it, and sees the others: team.h
    bool isolated;            // runs in a runner of its own, which ends with it
    bool untrusted;           // runs the caller's code, so its outcome says nothing of the GPU's health
    Lane lane;                // only for an intrusive check
    const char *const *rates; // the names that it may give report_rate, ending with NULL; or NULL
    // Its rates are slow below this share of its siblings' or its own past; 0 is what suits most checks.
    double slow_share;

    // Optional. Whether these parameters, with the defaults filled in, make the check intrusive.
    bool (*is_large)(const json_t *params);
    // Optional. Refuses what the ranges alone cannot.
    int (*validate)(const json_t *params, Error *error);

    // Returns 0 or what run_wait, run_ready or run_skip returned.
    int (*run)(Run *run);
    // Optional, after a `run` that only queued its work: waits and compares. Beside a tenant the work of
    // several such checks is queued first, so that it shares a time slice; it may use FEW_MARKS marks.
    int (*conclude)(Run *run);
} Check;

// kernels/table.c: every check, ending with NULL, and the built-in suites as a job would list their checks.
extern const Check *const check_table[];
json_t *builtin_suites(void);

const Check *check_find(const char *name);
// As field_choice, among the checks' names.
int check_read_name(const char *field, const json_t *value, const Check **check, Error *error);
// Validates the caller's parameters, which may be NULL, and returns them with the defaults filled in.
int check_read_params(const Check *check, const json_t *given, json_t **params, Error *error);
// For `validate`: refuses a product of parameters, named `what`, that is over its limit.
int check_at_most(const char *what, double value, double most, Error *error);
bool check_is_intrusive(const Check *check, const json_t *params);
// Whether these parameters have it work with other nodes.
bool check_spans_nodes(const json_t *params);
// Its entry in /v1/checks.
json_t *check_describe(const Check *check);
