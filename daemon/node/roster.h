// Holds a listing against the GPUs that the node has had: which are there, under which index, and which are
// gone.
#pragma once

#include "daemon/node/listing.h"

typedef struct Node Node;

// With `overdue`, GPUs that are still slow count as missing. Returns whether all GPUs are there.
bool roster_take_listing(Node *node, Listing *listing, bool overdue);
// The driver does not start without a GPU, so only the PCI bus shows that the last one is gone.
void roster_check_bus(Node *node);
