// Everything that a sensor can read from a GPU, in base units. A sample travels as one flat JSON object of
// these. What the card does not support, or failed to give, is absent from it.
#pragma once

#include "base/json.h"

typedef enum ReadingType {
    READING_GAUGE,
    READING_COUNTER,
    READING_FLAG,  // true or false
    READING_STATE, // one of `states`
    READING_SET,   // a list out of `states`
} ReadingType;

// The ways to ask the driver. Some give several values at once.
typedef enum Query {
    QUERY_NONE,       // the sensor knows it without asking
    QUERY_FIELD,      // the field `argument`; all that are due go in one call
    QUERY_LINK_FIELD, // the field `argument` summed over the NVLinks, or before Hopper the field `total`
    QUERY_NUMBER,     // function(device, unsigned *)
    QUERY_NUMBER_OF,  // function(device, argument, unsigned *)
    QUERY_BITS,       // function(device, unsigned long long *)
    QUERY_MEMORY,
    QUERY_UTILIZATION,
    QUERY_COMPUTE_MODE,
    QUERY_MIG_MODE,
    QUERY_REMAPPED_ROWS,
    QUERY_SRAM,
    QUERY_REPAIR,
    QUERY_SLOT_WIDTH,
    QUERY_LINKS_UP,
    QUERY_FABRIC,
    QUERY_FABRIC_HEALTH,
    QUERY_INFOROM,
} Query;

typedef struct Source {
    Query query;
    const char *function;
    unsigned argument, total;
    unsigned part; // which of the query's values
} Source;

// The samples, besides "due", that take a reading afresh.
enum { SCOPE_COUNTERS = 1, SCOPE_LOAD = 2, SCOPE_TENANTS = 4, SCOPE_LINKS = 8 };

typedef struct Reading {
    const char *name, *help;
    ReadingType type;
    const char *dcgm_name;     // dcgm-exporter's name for it, or NULL
    double dcgm_scale;         // the factor from our unit to that one's
    const char *const *states; // ends with NULL; in the order of the driver's values, or of its bits
    Source source;
    double scale; // the factor from the driver's unit to ours; 0 for none
    Micros pace;  // 0: in every "due" sample
    unsigned scopes;
    bool slow; // left out of the first sample, which the daemon waits for
} Reading;

// The values of the states, and the bits of the set, in the order of their names in readings.c.
enum { COMPUTE_DEFAULT, COMPUTE_EXCLUSIVE_PROCESS, COMPUTE_PROHIBITED };
enum { FABRIC_NOT_STARTED, FABRIC_IN_PROGRESS, FABRIC_COMPLETED, FABRIC_FAILED };
enum {
    RECOVERY_NONE,
    RECOVERY_RESET,
    RECOVERY_REBOOT,
    RECOVERY_DRAIN_P2P,
    RECOVERY_DRAIN_AND_RESET,
    RECOVERY_IMEX_DOMAIN
};
enum {
    THROTTLE_IDLE,
    THROTTLE_APPLICATION_CLOCKS,
    THROTTLE_POWER_CAP,
    THROTTLE_HARDWARE_SLOWDOWN,
    THROTTLE_SYNC_BOOST,
    THROTTLE_SOFTWARE_THERMAL,
    THROTTLE_HARDWARE_THERMAL,
    THROTTLE_POWER_BRAKE,
};

typedef struct Value {
    double value; // 0 when it is not known. A flag is 0 or 1, and a set has a bit for each member.
    bool known;
} Value;

enum {
#define READING(name, ...) READING_AT_##name,
#include "daemon/sensor/reading_table.h"
#undef READING
    READING_COUNT
};
#define READING_INDEX(name) READING_AT_##name

// Each reading by its name, as in sample.power_watts, or by its place in `readings`. {0} knows nothing.
typedef union Sample {
    Value values[READING_COUNT];
    struct {
#define READING(name, ...) Value name;
#include "daemon/sensor/reading_table.h"
#undef READING
    };
} Sample;

// Ends with a NULL name.
extern const Reading readings[];

const Reading *reading_find(const char *name);

// Whether a caller's object holds only readings, each as a sensor would send it. Absent or null is none.
int readings_validate(const json_t *object, Error *error);
// Leaves out what is no reading or no value for it, so that one absurd value costs only itself.
Sample sample_from_json(const json_t *object);
json_t *sample_to_json(const Sample *sample);
// NULL for a value that is not known or has no meaning to us, such as a state that a later driver added.
json_t *reading_to_json(const Reading *reading, Value value);
