// The sensor of an emulated device: its readings are what the request's condition says, and it invents none.
// Its NVLinks are those of an H100 on a switch.
#include "daemon/sensor/sensor.h"

static int sample(Sensor *sensor, const json_t *request, json_t *reply, Error *error)
{
    const json_t *condition = json_object_get(request, "condition");
    json_t *values = json_pack("{sI ss sb}", "memory_total_bytes", 256 * (json_int_t)MIB, "compute_mode",
                               "default", "mig_enabled", false);
    json_object_update(values, json_object_get(condition, "readings"));
    json_object_set_new(values, "emulated", json_true());
    json_object_set_new(reply, "readings", values);
    json_object_set_new(reply, "nvlinks",
                        json_pack("{sf s{si}}", "link_bytes_per_s", 25e9, "ends", "switch", 18));
    json_t *processes = json_ensure(reply, "processes", json_array);
    if (json_get_flag(condition, "tenant"))
        json_array_append_new(processes, json_pack("{si ss}", "pid", 1, "name", "tenant"));
    return 0;
}

int sensor_open_emulated(const char *uuid, const char *pci_bus_id, Sensor **sensor, Error *error)
{
    static Sensor emulated = {.sample = sample};
    *sensor = &emulated;
    return 0;
}
