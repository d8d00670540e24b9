#include "kernels/collective/root.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>

#define DEFAULT_PORT "9837"

static char *with_port(const char *word)
{
    const char *colon = strrchr(word, ':');
    if (!colon || strchr(colon, ']'))
        return xasprintf("%s:" DEFAULT_PORT, word);
    const bool bare_ipv6 = word[0] != '[' && strchr(word, ':') != colon;
    return bare_ipv6 ? xasprintf("[%s]:" DEFAULT_PORT, word) : xstrdup(word);
}

int root_check(const char *root, Error *error)
{
    AUTO_FREE char *word = only_word(root);
    AUTO_FREE char *text = with_port(word ? word : "");
    if (text[0] == ':' || strchr(text, '/') || address_check(text, error) < 0)
        return error_set(
            error, -EINVAL,
            "root is \"%.80s\"; it must be node 0's HOST or HOST:PORT, with an IPv6 address in brackets", root);
    return 0;
}

// `found` has the wanted family. IPv4 and IPv6 keep the port in the same place.
static Address with_port_of(const struct sockaddr *found, const Address *wanted)
{
    Address address = {.length = wanted->length};
    memcpy(&address.storage, found, address.length);
    ((struct sockaddr_in *)&address.storage)->sin_port =
        ((const struct sockaddr_in *)&wanted->storage)->sin_port;
    return address;
}

// Keeps the address if the interface has it, and otherwise takes the interface's first of that family.
static int move_to_interface(Address *address, const char *interface, Error *error)
{
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) < 0)
        return error_set(error, -errno, "the network interfaces cannot be listed: %s", strerror(errno));
    Address chosen = {0};
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        if (!streq(one->ifa_name, interface) || !one->ifa_addr ||
            one->ifa_addr->sa_family != address->storage.ss_family)
            continue;
        const Address own = with_port_of(one->ifa_addr, address);
        if (chosen.length == 0 || memcmp(&own.storage, &address->storage, own.length) == 0)
            chosen = own;
    }
    freeifaddrs(all);
    if (chosen.length == 0)
        return error_set(error, -EADDRNOTAVAIL,
                         "collective_interface is %s, which has no %s address on this node", interface,
                         address->storage.ss_family == AF_INET ? "IPv4" : "IPv6");
    *address = chosen;
    return 0;
}

int root_find(const char *root, const char *interface, Address *address, Error *error)
{
    AUTO_FREE char *word = only_word(root);
    AUTO_FREE char *text = with_port(word);
    TRY(address_parse(text, address, error));
    return interface ? move_to_interface(address, interface, error) : 0;
}
