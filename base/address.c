#include "base/address.h"

#include <netdb.h>
#include <stdlib.h>

int address_check(const char *text, Error *error)
{
    const char *colon = strrchr(text, ':');
    char *end = NULL;
    const long port = colon ? strtol(colon + 1, &end, 10) : 0;
    if (port < 1 || port > UINT16_MAX || *end)
        return error_set(error, -EINVAL, "\"%s\" is not HOST:PORT with a port from 1 to 65535", text);
    return 0;
}

int address_parse(const char *text, Address *address, Error *error)
{
    TRY(address_check(text, error));
    AUTO_FREE char *copy = xstrdup(text);
    char *host = copy, *colon = strrchr(copy, ':');
    *colon = '\0';
    if (host[0] == '[' && colon[-1] == ']')
        host++, colon[-1] = '\0';

    struct addrinfo *found;
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const int status = getaddrinfo(*host ? host : "0.0.0.0", colon + 1, &wanted, &found);
    if (status != 0)
        return error_set(error, -EINVAL, "\"%s\" names no address: %s", text, gai_strerror(status));
    address->length = found->ai_addrlen;
    memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}
