// The parameter `root`: where the ranks of a collective across nodes meet.
#pragma once

#include "base/address.h"

// Checks its form, without asking a name server.
int root_check(const char *root, Error *error);
// Where a rank finds the root. Node 0 passes its `interface` and gets one of that interface's addresses, since
// a host's own name often resolves to loopback there. Other nodes pass NULL.
int root_find(const char *root, const char *interface, Address *address, Error *error);
