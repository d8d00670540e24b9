#pragma once

#include <sys/socket.h>

#include "base/error.h"

typedef struct Address {
    struct sockaddr_storage storage;
    socklen_t length;
} Address;

// HOST:PORT, [IPV6]:PORT, or :PORT for every IPv4 address.
int address_parse(const char *text, Address *address, Error *error);
// Checks only its form, and so never waits for a name server.
int address_check(const char *text, Error *error);
