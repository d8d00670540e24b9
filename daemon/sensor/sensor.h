// What the sensor's main needs of a GPU, real or emulated.
#pragma once

#include "base/json.h"

typedef struct Sensor Sensor;

// An error ends the sensor. Whether the GPU or only its driver is gone is for a listing to say.
struct Sensor {
    // Adds `readings` and `processes` to the reply.
    int (*sample)(Sensor *sensor, const json_t *request, json_t *reply, Error *error);
    // Waits for the next Xid, on a thread of its own. NULL where there are no events.
    unsigned (*await_xid)(Sensor *sensor);
};

// Adds `devices` to the reply.
int sensor_list(long patience_s, json_t *reply, Error *error);

int sensor_open_nvml(const char *uuid, const char *pci_bus_id, Sensor **sensor, Error *error);
int sensor_open_emulated(const char *uuid, const char *pci_bus_id, Sensor **sensor, Error *error);
