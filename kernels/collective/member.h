// Who takes part in a collective. A member is {"node", "rank", "gpu"}: the node's `node_rank`, the GPU's
// position among that node's, and its UUID. A list of members is in the order of NCCL's ranks.
#pragma once

#include "base/json.h"

enum { MOST_NODES = 64, MOST_RANKS = 512 };

// A negative `rank` stands for the whole node, and `gpu` may be NULL.
json_t *member_new(int64_t node, int64_t rank, const char *gpu);
// "rank 1 of node 2 (GPU-...) and node 3". Of a long list it names the first few. The caller frees it.
NEVER_NULL char *member_names(const json_t *members, bool with_nodes);
