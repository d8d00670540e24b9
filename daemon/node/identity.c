#include "daemon/node/identity.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define NOT_A_NUMBER (-1)

static long long decimal(const char *text)
{
    const size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits < 10 && !text[digits] ? strtoll(text, NULL, 10) : NOT_A_NUMBER;
}

// [DOMAIN:]BUS:DEVICE[.FUNCTION] as one number.
static long long pci_address(const char *text)
{
    unsigned long long parts[3] = {0}, function = 0;
    size_t count = 0;
    char *end = NULL;
    do {
        if (!isxdigit((unsigned char)*text) || count == ARRAY_LENGTH(parts))
            return NOT_A_NUMBER;
        parts[count++] = strtoull(text, &end, 16);
        text = end + 1;
    } while (*end == ':');
    if (*end == '.' && isdigit((unsigned char)*text))
        function = strtoull(text, &end, 10);
    if (*end || count < 2)
        return NOT_A_NUMBER;
    const unsigned long long domain = count == 3 ? parts[0] : 0, bus = parts[count - 2],
                             device = parts[count - 1];
    if (domain > UINT32_MAX || bus > 0xff || device > 0x1f || function > 7)
        return NOT_A_NUMBER;
    return (long long)(domain << 16 | bus << 8 | device << 3 | function);
}

bool identity_read(json_t *document, Identity *identity)
{
    *identity = (Identity){.document = document, .minor = -1};
    return json_unpack(document, "{ss ss ss s?s s?s s?i}", "uuid", &identity->uuid, "name", &identity->name,
                       "pci_bus_id", &identity->pci_bus_id, "driver", &identity->driver, "vbios",
                       &identity->vbios, "minor", &identity->minor) == 0;
}

bool identity_matches(const Identity *identity, int index, const char *name)
{
    static const char node_prefix[] = "/dev/nvidia";
    AUTO_FREE char *text = only_word(name);
    if (!text)
        return false;
    if (decimal(text) != NOT_A_NUMBER)
        return decimal(text) == index;
    if (strncasecmp(text, node_prefix, strlen(node_prefix)) == 0)
        return identity->minor >= 0 && decimal(text + strlen(node_prefix)) == identity->minor;
    if (pci_address(text) != NOT_A_NUMBER)
        return pci_address(text) == pci_address(identity->pci_bus_id);
    const char *uuid = identity->uuid, *dash = strchr(uuid, '-');
    return strcasecmp(text, uuid) == 0 || (dash && strcasecmp(text, dash + 1) == 0);
}
