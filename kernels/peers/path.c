#include "kernels/peers/path.h"

#include <unistd.h>

#include "base/file.h"

// From the PCIe specification: a device's configuration space, and the ACS capability in it.
enum { CONFIG_BYTES = 4096, FIRST_EXTENDED = 0x100, ACS_ID = 0x0d, ACS_CONTROL = 6, ACS_REDIRECTS = 0x0c };

const char *const via_names[] = {"pcie", "nvlink", "nvswitch", "itself", NULL};

static int nvlinks_to(const json_t *member, const char *end)
{
    return (int)json_get_integer(json_object_get(json_object_get(member, "nvlinks"), "ends"), end);
}

static double nvlink_speed(const json_t *member)
{
    return json_get_number(json_object_get(member, "nvlinks"), "link_bytes_per_s");
}

// Both ends have to report a link, so every member comes to the same path.
Path path_between(const json_t *a, const json_t *b)
{
    const int direct =
        MIN(nvlinks_to(a, json_get_text(b, "pci_bus_id")), nvlinks_to(b, json_get_text(a, "pci_bus_id")));
    const int switched = MIN(nvlinks_to(a, "switch"), nvlinks_to(b, "switch"));
    const int nvlinks = direct > 0 ? direct : switched;
    if (nvlinks <= 0)
        return (Path){VIA_PCIE};
    return (Path){direct > 0 ? VIA_NVLINK : VIA_NVSWITCH, nvlinks,
                  nvlinks * MIN(nvlink_speed(a), nvlink_speed(b))};
}

static bool has_file(const char *devices, const char *device, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s/%s", devices, device, name);
    return access(path, F_OK) == 0;
}

// Only root may read more than the first 64 bytes of the configuration.
static const char *acs_hazard(const char *devices, const char *bridge)
{
    AUTO_FREE char *path = xasprintf("%s/%s/config", devices, bridge);
    AUTO_BUFFER config = {0};
    if (file_read(path, CONFIG_BYTES, &config, &(Error){0}) < 0 || config.length < CONFIG_BYTES)
        return "it is behind a PCIe switch, and only root can see whether that has ACS on";
    const uint8_t *bytes = (const uint8_t *)config.data;
    // The count ends a list that loops.
    for (unsigned at = FIRST_EXTENDED, left = CONFIG_BYTES / 4;
         at >= FIRST_EXTENDED && at + ACS_CONTROL < CONFIG_BYTES && left > 0; left--) {
        if (bytes[at] == ACS_ID && bytes[at + 1] == 0 && bytes[at + ACS_CONTROL] & ACS_REDIRECTS)
            return "it is behind a PCIe switch that has ACS on";
        at = (unsigned)bytes[at + 3] << 4 | bytes[at + 2] >> 4;
    }
    return NULL;
}

// In sysfs a device's folder lies in that of its bridge. A bridge that has another above it is part of a
// switch.
const char *path_pcie_hazard(const char *devices, const char *bus_id)
{
    if (!has_file(devices, bus_id, "class"))
        return "sysfs does not show it, so it may be behind an IOMMU";
    if (has_file(devices, bus_id, "iommu_group"))
        return "it is behind an IOMMU";
    const char *hazard = NULL;
    AUTO_BUFFER bridge = {0};
    for (buffer_printf(&bridge, "%s/..", bus_id); !hazard && has_file(devices, bridge.data, "../class");
         buffer_puts(&bridge, "/.."))
        hazard = acs_hazard(devices, bridge.data);
    return hazard;
}
