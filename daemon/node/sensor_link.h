// The daemon's side of a GPU's sensor: keeps it up, asks at the right pace, and holds what it last said.
#pragma once

#include "daemon/children/child.h"
#include "daemon/node/instances.h"

typedef struct Gpu Gpu;

typedef struct SensorLink {
    Child child;
    bool xid_events;
    unsigned timeouts; // in a row
    Error trouble;     // why there are no readings; empty when there are

    Sample sample;
    json_t *processes;
    json_t *nvlinks; // as in sensor/protocol.h, from the latest "links" sample; or NULL
    Instances instances;
    char *tenant;                       // described, or NULL
    Ours ours;                          // when the oldest open question was asked
    Micros read_at;                     // the last regular sample
    int64_t asked, answered, forgotten; // tickets; those up to `forgotten` went to an earlier sensor
    Micros waiting_since;               // for the next answer, in loop_time
    Micros next_due, next_tenants, next_load;
} SensorLink;

void sensor_link_init(Gpu *gpu);
void sensor_link_poll(Gpu *gpu);
void sensor_link_dispose(SensorLink *sensor);

// Asks for a scope of sensor/protocol.h. Returns a ticket, or 0 when there is no sensor to ask.
int64_t sensor_ask(Gpu *gpu, const char *scope);

typedef enum Answer { ANSWER_PENDING, ANSWER_GIVEN, ANSWER_NEVER } Answer;
Answer sensor_answer(const Gpu *gpu, int64_t ticket);

// The latest readings, or NULL when they are stale.
const Sample *sensor_fresh_readings(const Gpu *gpu);
