// Which GPUs the driver has. Each is asked on a thread of its own, so that one that hangs hides no other.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "daemon/sensor/nvml/query.h"
#include "daemon/sensor/sensor.h"

static void add_text(json_t *identity, const char *key, nvmlDevice_t device, const char *function)
{
    char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE + 1] = "";
    if (NVML_LIKE(nvmlDeviceGetName, function, device, text, sizeof text - 1) == NVML_SUCCESS && *text)
        json_object_set_new(identity, key, json_text(text));
}

// Returns its entry in the list.
static void *identify(void *index)
{
    nvmlDevice_t device = NULL;
    nvmlPciInfo_t pci = {0};
    nvmlReturn_t result = NVML(nvmlDeviceGetHandleByIndex_v2, (unsigned)(uintptr_t)index, &device);
    if (result == NVML_SUCCESS)
        result = NVML(nvmlDeviceGetPciInfo_v3, device, &pci);
    if (result != NVML_SUCCESS)
        return json_string(result == NVML_ERROR_NO_PERMISSION ? "denied" : "broken");
    AUTO_FREE char *bus_id = query_bus_id(&pci);
    AUTO_JSON identity = json_pack("{ss ss}", "name", "NVIDIA GPU", "pci_bus_id", bus_id);
    add_text(identity, "uuid", device, "nvmlDeviceGetUUID");
    add_text(identity, "name", device, "nvmlDeviceGetName");
    add_text(identity, "serial", device, "nvmlDeviceGetSerial");
    add_text(identity, "vbios", device, "nvmlDeviceGetVbiosVersion");
    unsigned minor = 0;
    if (NVML(nvmlDeviceGetMinorNumber, device, &minor) == NVML_SUCCESS)
        json_object_set_new(identity, "minor", json_integer(minor));
    char driver[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE + 1] = "";
    if (NVML(nvmlSystemGetDriverVersion, driver, sizeof driver - 1) == NVML_SUCCESS)
        json_object_set_new(identity, "driver", json_text(driver));
    return json_get_text(identity, "uuid") ? json_incref(identity) : json_string("broken");
}

int sensor_list(long patience_s, json_t *reply, Error *error)
{
    TRY(library_open(NVML_INIT_FLAG_NO_GPUS, error));
    unsigned count = 0;
    const nvmlReturn_t result = NVML(nvmlDeviceGetCount_v2, &count);
    if (result != NVML_SUCCESS) {
        library_explain(result, "the NVIDIA driver cannot count its GPUs", error);
        return -ENODEV;
    }
    AUTO_FREE pthread_t *threads = xcalloc(count, sizeof *threads);
    for (uintptr_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, identify, (void *)i) != 0)
            return error_set(error, -ENODEV, "the sensor cannot start a thread");

    json_t *devices = json_ensure(reply, "devices", json_array);
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += patience_s;
    for (unsigned i = 0; i < count; i++) {
        void *entry = NULL;
        const bool answered = pthread_clockjoin_np(threads[i], &entry, CLOCK_MONOTONIC, &deadline) == 0;
        json_array_append_new(devices, answered ? entry : json_string("slow"));
    }
    return 0;
}
