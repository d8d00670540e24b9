// What the stand-in says of one GPU. The prototypes and constants are nvml.h's own, which holds the sensor's
// table to them.
#include <stdlib.h>

#include "tests/nvml/scene.h"

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length)
{
    return scene_text(device, "uuid", uuid, length);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length)
{
    return scene_text(device, "name", name, length);
}

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char *serial, unsigned length)
{
    return scene_text(device, "serial", serial, length);
}

nvmlReturn_t nvmlDeviceGetVbiosVersion(nvmlDevice_t device, char *version, unsigned length)
{
    return scene_text(device, "vbios", version, length);
}

static nvmlReturn_t parse_bus_id(nvmlPciInfo_t *pci)
{
    char *rest = pci->busId;
    pci->domain = (unsigned)strtoul(rest, &rest, 16);
    pci->bus = (unsigned)strtoul(rest + 1, &rest, 16);
    pci->device = (unsigned)strtoul(rest + 1, NULL, 16);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
    NVML_TRY(scene_text(device, "pci_bus_id", pci->busId, sizeof pci->busId));
    return parse_bus_id(pci);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minorNumber)
{
    return scene_number(device, "minor", minorNumber);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power)
{
    return scene_number(device, "power_milliwatts", power);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit)
{
    return scene_number(device, "power_limit_milliwatts", limit);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned *defaultLimit)
{
    return scene_number(device, "power_default_limit_milliwatts", defaultLimit);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned *currLinkGen)
{
    return scene_number(device, "pcie_generation", currLinkGen);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned *currLinkWidth)
{
    return scene_number(device, "pcie_width", currLinkWidth);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned *maxLinkGen)
{
    return scene_number(device, "pcie_max_generation", maxLinkGen);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned *maxLinkWidth)
{
    return scene_number(device, "pcie_max_width", maxLinkWidth);
}

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned *value)
{
    return scene_number(device, "pcie_replays", value);
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t *mode)
{
    return scene_number(device, "compute_mode", mode);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType, unsigned *temp)
{
    return scene_number(device, sensorType == NVML_TEMPERATURE_GPU ? "temperature_celsius" : "", temp);
}

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t thresholdType,
                                               unsigned *temp)
{
    const bool slowdown = thresholdType == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN;
    return scene_number(device, slowdown ? "slowdown_temperature_celsius" : "", temp);
}

static const char *clock_key(nvmlClockType_t type, const char *sm, const char *memory)
{
    if (type == NVML_CLOCK_SM)
        return sm;
    return type == NVML_CLOCK_MEM ? memory : "";
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
    return scene_number(device, clock_key(type, "sm_megahertz", "memory_megahertz"), clock);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
    return scene_number(device, clock_key(type, "sm_max_megahertz", "memory_max_megahertz"), clock);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *clocksThrottleReasons)
{
    return scene_wide(device, "throttle_bits", clocksThrottleReasons);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
    // The real one gives both or neither.
    if (scene_number(device, "memory_utilization_percent", &utilization->memory) != NVML_SUCCESS)
        utilization->memory = 0;
    return scene_number(device, "utilization_percent", &utilization->gpu);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    NVML_TRY(scene_wide(device, "memory_total_bytes", &memory->total));
    NVML_TRY(scene_wide(device, "memory_reserved_bytes", &memory->reserved));
    NVML_TRY(scene_wide(device, "memory_used_bytes", &memory->used));
    AUTO_JSON runners = scene_runners(device);
    JSON_EACH (runner, runners)
        memory->used += (unsigned long long)json_get_integer(runner, "memory_bytes");
    memory->free = memory->total - memory->reserved - memory->used;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *currentMode, unsigned *pendingMode)
{
    *pendingMode = NVML_DEVICE_MIG_DISABLE;
    return scene_number(device, "mig_enabled", currentMode);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrRows, unsigned *uncRows,
                                       unsigned *isPending, unsigned *failureOccurred)
{
    NVML_TRY(scene_number(device, "remapped_rows_corrected", corrRows));
    NVML_TRY(scene_number(device, "remapped_rows_uncorrected", uncRows));
    NVML_TRY(scene_number(device, "row_remap_pending", isPending));
    return scene_number(device, "row_remap_failed", failureOccurred);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *isActive)
{
    AUTO_JSON links = NULL;
    NVML_TRY(scene_value(device, "nvlinks", &links));
    const json_t *state = json_array_get(links, link);
    *isActive = json_is_true(state) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
    return state ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

// "nvlink_ends" has the PCI address of the GPU at each link's other end. Without it they lead to a switch.
nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t *pNvLinkDeviceType)
{
    AUTO_JSON ends = NULL;
    scene_value(device, "nvlink_ends", &ends);
    *pNvLinkDeviceType = json_is_array(ends) ? NVML_NVLINK_DEVICE_TYPE_GPU : NVML_NVLINK_DEVICE_TYPE_SWITCH;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci)
{
    AUTO_JSON ends = NULL;
    NVML_TRY(scene_value(device, "nvlink_ends", &ends));
    snprintf(pci->busId, sizeof pci->busId, "%s", json_string_value(json_array_get(ends, link)));
    return parse_bus_id(pci);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *gpuFabricInfo)
{
    unsigned state = 0;
    NVML_TRY(scene_number(device, "fabric_state", &state));
    gpuFabricInfo->state = (nvmlGpuFabricState_t)state;
    return scene_number(device, "fabric_status", &gpuFabricInfo->status);
}

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device)
{
    unsigned valid = 0;
    NVML_TRY(scene_number(device, "inforom_valid", &valid));
    return valid ? NVML_SUCCESS : NVML_ERROR_CORRUPTED_INFOROM;
}

static const struct {
    const char *key;
    unsigned id;
    bool wide;
} fields[] = {
    {"memory_temperature_celsius", NVML_FI_DEV_MEMORY_TEMP},
    {"energy_millijoules", NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION, true},
    {"ecc_enabled", NVML_FI_DEV_ECC_CURRENT},
    {"ecc_corrected_errors", NVML_FI_DEV_ECC_SBE_VOL_TOTAL, true},
    {"ecc_uncorrected_errors", NVML_FI_DEV_ECC_DBE_VOL_TOTAL, true},
    {"ecc_lifetime_corrected_errors", NVML_FI_DEV_ECC_SBE_AGG_TOTAL, true},
    {"ecc_lifetime_uncorrected_errors", NVML_FI_DEV_ECC_DBE_AGG_TOTAL, true},
    {"retired_pages_corrected", NVML_FI_DEV_RETIRED_SBE},
    {"retired_pages_uncorrected", NVML_FI_DEV_RETIRED_DBE},
    {"page_retirement_pending", NVML_FI_DEV_RETIRED_PENDING},
    {"each_link_crc_errors", NVML_FI_DEV_NVLINK_ERROR_DL_CRC, true},
    {"each_link_replays", NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, true},
    {"each_link_recoveries", NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, true},
    {"each_link_packet_errors", NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS, true},
    {"all_links_crc_errors", NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, true},
    {"all_links_replays", NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, true},
    {"all_links_recoveries", NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL, true},
    {"power_capped_nanoseconds", NVML_FI_DEV_PERF_POLICY_POWER, true},
    {"thermal_capped_nanoseconds", NVML_FI_DEV_PERF_POLICY_THERMAL, true},
    {"ecc_enabled_after_reset", NVML_FI_DEV_ECC_PENDING},
    {"pcie_corrected_errors", NVML_FI_DEV_PCIE_COUNT_CORRECTABLE_ERRORS, true},
    {"pcie_nonfatal_errors", NVML_FI_DEV_PCIE_COUNT_NON_FATAL_ERROR, true},
    {"pcie_fatal_errors", NVML_FI_DEV_PCIE_COUNT_FATAL_ERROR, true},
    {"cpu_links", NVML_FI_DEV_C2C_LINK_COUNT},
    {"link_megabytes_per_s", NVML_FI_DEV_NVLINK_GET_SPEED},
    {"link_count", NVML_FI_DEV_NVLINK_LINK_COUNT},
    {"each_link_receive_errors", NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, true},
    {"each_link_integrity_errors", NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS, true},
    {"each_link_recovery_events", NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, true},
    {"recovery_action", NVML_FI_DEV_GET_GPU_RECOVERY_ACTION},
};

static nvmlReturn_t fill_field(nvmlDevice_t device, nvmlFieldValue_t *value)
{
    // The half that a narrow value leaves is not zero, for a reader that ignores the type.
    value->value.ullVal = ~0ULL;
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        if (fields[i].id != value->fieldId)
            continue;
        value->valueType = fields[i].wide ? NVML_VALUE_TYPE_UNSIGNED_LONG_LONG : NVML_VALUE_TYPE_UNSIGNED_INT;
        return fields[i].wide ? scene_wide(device, fields[i].key, &value->value.ullVal)
                              : scene_number(device, fields[i].key, &value->value.uiVal);
    }
    return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount, nvmlFieldValue_t *values)
{
    for (int i = 0; i < valuesCount; i++)
        values[i].nvmlReturn = fill_field(device, &values[i]);
    return valuesCount > 0 ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}
