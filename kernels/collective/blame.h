// Which ranks to blame for wrong values. Nobody is blamed unless the values come back on a replay and single
// out a place.
#pragma once

#include "base/json.h"

// `first` and `replay` have, for each rank, what exchange_work found. `direct` says that the data went straight
// from sender to receiver. Sets `blamed` for each rank, and returns how many are.
size_t blame_ranks(const json_t *first, const json_t *replay, bool direct, bool *blamed);
