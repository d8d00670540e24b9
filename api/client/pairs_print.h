// What gpuvet pairs found, for people or as JSON.
#pragma once

#include "api/client/pairing.h"

// Returns the worst node's verdict.
Outcome pairs_print(const Pairing *pairing, bool as_json);
