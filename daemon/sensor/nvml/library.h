// NVML, loaded at run time. Each function is looked up as it is called, since not every driver has it.
#pragma once

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "base/json.h"

// The newer forms of some functions are missing from driver 525, so we keep to the older ones.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

// Loads the library, and initialises it with these NVML_INIT_FLAGs.
int library_open(unsigned flags, Error *error);
void *library_find(const char *name);

// Calls the function called `name`, whose type is that of `model`.
#define NVML_LIKE(model, name, ...)                                 \
    __extension__({                                                 \
        __typeof__(&(model)) found = library_find(name);            \
        found ? found(__VA_ARGS__) : NVML_ERROR_FUNCTION_NOT_FOUND; \
    })
#define NVML(function, ...) NVML_LIKE(function, #function, __VA_ARGS__)

// "WHAT: the driver's words (NVML error N)".
void library_explain(nvmlReturn_t result, const char *what, Error *error);

// Whether asking again is of no use: this card, driver or user does not have it.
bool library_lacks(nvmlReturn_t result);
