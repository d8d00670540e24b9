// Where a GPU's NVLinks lead. It asks only this GPU, so that no other is opened or can hold it up.
#include "daemon/sensor/nvml/query.h"

// The field for one link came with Hopper, where the one for all of them was dropped.
static double link_bytes_per_s(const Card *card, unsigned link)
{
    nvmlFieldValue_t fields[] = {{.fieldId = NVML_FI_DEV_NVLINK_GET_SPEED, .scopeId = link},
                                 {.fieldId = NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON}};
    query_fields(card, fields, ARRAY_LENGTH(fields));
    const double megabytes = query_field_answer(&fields[0]).parts[0];
    return 1e6 * (megabytes > 0 ? megabytes : query_field_answer(&fields[1]).parts[0]);
}

static void count_end(const Card *card, unsigned link, json_t *ends)
{
    nvmlIntNvLinkDeviceType_t type = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
    nvmlPciInfo_t pci = {0};
    if (NVML(nvmlDeviceGetNvLinkRemoteDeviceType, card->device, link, &type) != NVML_SUCCESS)
        return;
    const bool to_gpu = type == NVML_NVLINK_DEVICE_TYPE_GPU &&
                        NVML(nvmlDeviceGetNvLinkRemotePciInfo_v2, card->device, link, &pci) == NVML_SUCCESS;
    if (!to_gpu && type != NVML_NVLINK_DEVICE_TYPE_SWITCH)
        return;
    AUTO_FREE char *end = to_gpu ? query_bus_id(&pci) : xstrdup("switch");
    json_object_set_new(ends, end, json_integer(json_get_integer(ends, end) + 1));
}

json_t *query_nvlinks(const Card *card)
{
    if (!card->links_up)
        return NULL;
    json_t *ends = json_object();
    for (unsigned link = 0; link < NVML_NVLINK_MAX_LINKS; link++)
        if (card->links_up >> link & 1)
            count_end(card, link, ends);
    return json_pack("{so so}", "link_bytes_per_s",
                     json_measure(link_bytes_per_s(card, (unsigned)__builtin_ctzll(card->links_up))), "ends",
                     ends);
}

char *query_bus_id(const nvmlPciInfo_t *pci)
{
    return xasprintf("%04x:%02x:%02x.0", pci->domain, pci->bus, pci->device);
}
