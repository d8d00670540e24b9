// One node's part in a collective across nodes.
#pragma once

#include "api/client/client.h"

// For run --across-nodes: makes the check `collective` among `checks` span the nodes of srun's step.
int join_step(json_t *checks, Error *error);
// For pairs --pair: runs `checks` with this node's partner, and prints {"node", "verdict", "own_fault",
// "message", "bytes_per_s"}. The verdict is inconclusive only if this node could not take part.
int join_pair(Client *client, json_t *checks, Error *error);
