// One row for each reading: READING(name, help, type, the other members of its Reading). readings.h makes the
// members of a Sample from the rows, and readings.c the list of Readings.
//
// The numbers are nvml.h's, which the daemon is built without. The tests' stand-in library answers to their
// names, so a wrong one fails there.
// clang-format off
READING(temperature_celsius, "Temperature of the GPU die.", GAUGE,
        DCGM("GPU_TEMP", 1), NUMBER_OF("Temperature", 0), .scopes = SCOPE_LOAD | SCOPE_COUNTERS)
READING(memory_temperature_celsius, "Temperature of the GPU's memory.", GAUGE,
        DCGM("MEMORY_TEMP", 1), FIELD(82), .pace = OFTEN, .scopes = SCOPE_LOAD)
READING(slowdown_temperature_celsius, "Temperature at which the hardware slows the GPU.", GAUGE,
        DCGM("SLOWDOWN_TEMP", 1), NUMBER_OF("TemperatureThreshold", 1), .pace = HOUR)
READING(power_watts, "Power that the board draws.", GAUGE,
        DCGM("POWER_USAGE", 1), NUMBER("PowerUsage"), .scale = 1e-3, .scopes = SCOPE_LOAD)
READING(power_limit_watts, "Power limit in force.", GAUGE,
        DCGM("ENFORCED_POWER_LIMIT", 1), NUMBER("EnforcedPowerLimit"), .scale = 1e-3, .pace = MINUTE,
        .scopes = SCOPE_COUNTERS)
READING(power_default_limit_watts, "Power limit that the board has unless it is changed.", GAUGE,
        DCGM("POWER_MGMT_LIMIT_DEF", 1), NUMBER("PowerManagementDefaultLimit"), .scale = 1e-3, .pace = HOUR)
READING(energy_joules, "Energy used since the driver was loaded.", COUNTER,
        DCGM("TOTAL_ENERGY_CONSUMPTION", 1e3), FIELD(83), .scale = 1e-3, .pace = 15 * SECOND)

READING(sm_clock_hertz, "Clock of the SMs.", GAUGE,
        DCGM("SM_CLOCK", 1e-6), NUMBER_OF("ClockInfo", 1), .scale = 1e6, .scopes = SCOPE_LOAD)
READING(sm_max_clock_hertz, "Highest clock of the SMs.", GAUGE,
        DCGM("MAX_SM_CLOCK", 1e-6), NUMBER_OF("MaxClockInfo", 1), .scale = 1e6, .pace = HOUR)
READING(memory_clock_hertz, "Clock of the memory.", GAUGE,
        DCGM("MEM_CLOCK", 1e-6), NUMBER_OF("ClockInfo", 2), .scale = 1e6, .pace = OFTEN, .scopes = SCOPE_LOAD)
READING(memory_max_clock_hertz, "Highest clock of the memory.", GAUGE,
        DCGM("MAX_MEM_CLOCK", 1e-6), NUMBER_OF("MaxClockInfo", 2), .scale = 1e6, .pace = HOUR)
READING(throttle_reasons, "Why the clocks are held down.", SET, .states = throttle_reasons,
        .source = {QUERY_BITS, "nvmlDeviceGetCurrentClocksThrottleReasons"}, .scopes = SCOPE_LOAD | SCOPE_COUNTERS)
READING(power_capped_seconds, "Time for which the power limit has held the clocks down.", COUNTER,
        FIELD(74), .scale = 1e-9, .pace = MINUTE, .scopes = SCOPE_COUNTERS)
READING(thermal_capped_seconds, "Time for which heat has held the clocks down.", COUNTER,
        FIELD(75), .scale = 1e-9, .pace = MINUTE, .scopes = SCOPE_COUNTERS)
READING(utilization_ratio, "Share of the time in which a kernel ran.", GAUGE,
        DCGM("GPU_UTIL", 100), PART(QUERY_UTILIZATION, 0), .scale = 1e-2)
READING(memory_utilization_ratio, "Share of the time in which memory was read or written.", GAUGE,
        DCGM("MEM_COPY_UTIL", 100), PART(QUERY_UTILIZATION, 1), .scale = 1e-2)

READING(memory_total_bytes, "Memory on the GPU.", GAUGE,
        DCGM("FB_TOTAL", 0x1p-20), PART(QUERY_MEMORY, 0), .scopes = EVERY_SCOPE)
READING(memory_used_bytes, "Memory in use, without what the driver reserves.", GAUGE,
        DCGM("FB_USED", 0x1p-20), PART(QUERY_MEMORY, 1), .scopes = EVERY_SCOPE)
READING(memory_free_bytes, "Memory that is free.", GAUGE,
        DCGM("FB_FREE", 0x1p-20), PART(QUERY_MEMORY, 2), .scopes = EVERY_SCOPE)
READING(memory_unowned_bytes, "Memory in use that belongs to no process.", GAUGE)
READING(memory_page_cache_bytes, "Memory in use that the system holds, where it is a NUMA node.", GAUGE)
READING(compute_mode, "Who may hold a context.", STATE, .states = compute_modes,
        PART(QUERY_COMPUTE_MODE, 0), .scopes = EVERY_SCOPE)
READING(mig_enabled, "Whether the GPU is in MIG mode.", FLAG,
        DCGM("MIG_MODE", 1), PART(QUERY_MIG_MODE, 0), .scopes = EVERY_SCOPE)

READING(ecc_enabled, "Whether ECC is on.", FLAG,
        DCGM("ECC_CURRENT", 1), FIELD(1), .pace = HOUR)
READING(ecc_enabled_after_reset, "Whether ECC will be on after the next reset.", FLAG,
        DCGM("ECC_PENDING", 1), FIELD(2), .pace = 5 * MINUTE)
READING(ecc_corrected_errors, "Corrected ECC errors since the driver was loaded.", COUNTER,
        DCGM("ECC_SBE_VOL_TOTAL", 1), FIELD(3), .pace = OFTEN, .scopes = SCOPE_COUNTERS)
READING(ecc_uncorrected_errors, "Uncorrectable ECC errors since the driver was loaded.", COUNTER,
        DCGM("ECC_DBE_VOL_TOTAL", 1), FIELD(4), .pace = OFTEN, .scopes = SCOPE_COUNTERS)
READING(ecc_lifetime_corrected_errors, "Corrected ECC errors in the GPU's life.", COUNTER,
        DCGM("ECC_SBE_AGG_TOTAL", 1), FIELD(5), .pace = 5 * MINUTE)
READING(ecc_lifetime_uncorrected_errors, "Uncorrectable ECC errors in the GPU's life.", COUNTER,
        DCGM("ECC_DBE_AGG_TOTAL", 1), FIELD(6), .pace = 5 * MINUTE)
READING(remapped_rows_corrected, "Memory rows remapped after corrected errors.", COUNTER,
        DCGM("CORRECTABLE_REMAPPED_ROWS", 1), PART(QUERY_REMAPPED_ROWS, 0), .pace = MINUTE)
READING(remapped_rows_uncorrected, "Memory rows remapped after uncorrectable errors.", COUNTER,
        DCGM("UNCORRECTABLE_REMAPPED_ROWS", 1), PART(QUERY_REMAPPED_ROWS, 1), .pace = MINUTE)
READING(row_remap_pending, "Whether a row remap waits for a reset.", FLAG,
        DCGM("ROW_REMAP_PENDING", 1), PART(QUERY_REMAPPED_ROWS, 2), .pace = MINUTE)
READING(row_remap_failed, "Whether a row remap has ever failed.", FLAG,
        DCGM("ROW_REMAP_FAILURE", 1), PART(QUERY_REMAPPED_ROWS, 3), .pace = MINUTE)
READING(retired_pages_corrected, "Memory pages retired after corrected errors.", COUNTER,
        DCGM("RETIRED_SBE", 1), FIELD(29), .pace = MINUTE)
READING(retired_pages_uncorrected, "Memory pages retired after uncorrectable errors.", COUNTER,
        DCGM("RETIRED_DBE", 1), FIELD(30), .pace = MINUTE)
READING(page_retirement_pending, "Whether a page retirement waits for a reset.", FLAG,
        DCGM("RETIRED_PENDING", 1), FIELD(31), .pace = MINUTE)
READING(sram_lifetime_uncorrected_errors, "Uncorrectable SRAM errors in the GPU's life.", COUNTER,
        PART(QUERY_SRAM, 0), .pace = 5 * MINUTE)
READING(sram_threshold_exceeded, "Whether SRAM errors have passed NVIDIA's threshold for repair.", FLAG,
        PART(QUERY_SRAM, 1), .pace = 5 * MINUTE)
READING(repair_pending, "Whether a faulty memory channel or pair of SMs waits for a reset to be replaced.", FLAG,
        PART(QUERY_REPAIR, 0), .pace = 5 * MINUTE)

READING(pcie_generation, "Generation of the PCIe link, which drops while idle.", GAUGE,
        DCGM("PCIE_LINK_GEN", 1), NUMBER("CurrPcieLinkGeneration"), .pace = 30 * SECOND, .scopes = SCOPE_LOAD)
READING(pcie_width, "Lanes of the PCIe link.", GAUGE,
        DCGM("PCIE_LINK_WIDTH", 1), NUMBER("CurrPcieLinkWidth"), .pace = 30 * SECOND, .scopes = SCOPE_LOAD)
READING(pcie_max_generation, "Highest PCIe generation of this GPU in this system.", GAUGE,
        DCGM("PCIE_MAX_LINK_GEN", 1), NUMBER("MaxPcieLinkGeneration"), .pace = HOUR)
READING(pcie_max_width, "Most PCIe lanes that the GPU can use.", GAUGE,
        DCGM("PCIE_MAX_LINK_WIDTH", 1), NUMBER("MaxPcieLinkWidth"), .pace = HOUR)
READING(pcie_slot_width, "Lanes of the PCIe port that the GPU is attached to.", GAUGE,
        PART(QUERY_SLOT_WIDTH, 0), .pace = HOUR)
READING(pcie_replays, "Packets sent again on the PCIe link.", COUNTER,
        DCGM("PCIE_REPLAY_COUNTER", 1), NUMBER("PcieReplayCounter"), .pace = OFTEN, .scopes = SCOPE_COUNTERS)
READING(pcie_corrected_errors, "Errors that the GPU's end of the PCIe link has corrected.", COUNTER,
        FIELD(173), .pace = MINUTE)
READING(pcie_nonfatal_errors, "Uncorrectable PCIe errors that left the link working.", COUNTER,
        FIELD(179), .pace = MINUTE)
READING(pcie_fatal_errors, "Uncorrectable PCIe errors that took the link down.", COUNTER,
        FIELD(180), .pace = MINUTE)

READING(cpu_links, "NVLink-C2C links that join the GPU to its CPU, as on Grace.", GAUGE,
        FIELD(170), .pace = HOUR)
READING(nvlinks, "NVLinks that the GPU has.", GAUGE,
        FIELD(91), .pace = HOUR)
// The links come before their counters, which are asked only of links that have been up.
READING(nvlinks_up, "NVLinks that are active.", GAUGE,
        PART(QUERY_LINKS_UP, 0), .pace = MINUTE, .scopes = SCOPE_LINKS)
READING(nvlink_crc_errors, "CRC errors on all NVLinks.", COUNTER,
        DCGM("NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", 1), LINK_FIELD(163, 38), .pace = MINUTE, .scopes = SCOPE_LINKS)
READING(nvlink_replays, "Packets sent again on all NVLinks.", COUNTER,
        DCGM("NVLINK_REPLAY_ERROR_COUNT_TOTAL", 1), LINK_FIELD(161, 52), .pace = MINUTE, .scopes = SCOPE_LINKS)
READING(nvlink_recoveries, "Times that an NVLink had to recover.", COUNTER,
        DCGM("NVLINK_RECOVERY_ERROR_COUNT_TOTAL", 1), LINK_FIELD(162, 59), .pace = MINUTE, .scopes = SCOPE_LINKS)
READING(nvlink_packet_errors, "Errors in packets on all NVLinks, from Blackwell on.", COUNTER,
        LINK_FIELD(219, 0), .pace = MINUTE, .scopes = SCOPE_LINKS)
READING(nvlink_receive_errors, "Packets that arrived with errors on all NVLinks, from Blackwell on.", COUNTER,
        LINK_FIELD(208, 0), .pace = MINUTE, .scopes = SCOPE_LINKS)
READING(nvlink_integrity_errors, "Times that an NVLink's errors passed its threshold, from Blackwell on.", COUNTER,
        LINK_FIELD(211, 0), .pace = MINUTE, .scopes = SCOPE_LINKS)
READING(nvlink_recovery_events, "Times that an NVLink had to recover, from Blackwell on.", COUNTER,
        LINK_FIELD(215, 0), .pace = MINUTE, .scopes = SCOPE_LINKS)
READING(fabric_state, "How far the GPU's registration with the fabric manager is.", STATE,
        .states = fabric_states, PART(QUERY_FABRIC, 0), .pace = 30 * SECOND)
READING(fabric_problems, "What the driver finds wrong with the GPU's connection to the NVLink fabric.", SET,
        .states = fabric_problems, PART(QUERY_FABRIC_HEALTH, 0), .pace = 30 * SECOND)

READING(inforom_valid, "Whether the InfoROM's checksums are right.", FLAG,
        DCGM("INFOROM_CONFIG_VALID", 1), PART(QUERY_INFOROM, 0), .pace = HOUR, .slow = true)
READING(recovery_action, "What the driver says the GPU needs.", STATE, .states = recovery_actions,
        FIELD(230), .pace = OFTEN)
READING(reset_required, "Whether the driver refuses readings until the GPU is reset.", FLAG)
READING(failed_readings_ratio, "Share of the supported readings that the driver answers with an error.", GAUGE)
READING(emulated, "Present on an emulated device, whose readings are only what it was told.", FLAG)
