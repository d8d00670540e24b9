// Short texts for people, so that a rate reads the same in the daemon's messages and in the client's tables.
#pragma once

#include "base/util.h"

// A short text that needs no freeing.
typedef struct Words {
    char text[48];
} Words;

// Made printable, and cut to fit.
Words words_of(const char *format, ...) PRINTF_LIKE(1, 2);
// "FP64" for fp64_ops_per_s, and "to host" for to_host_bytes_per_s.
Words words_of_rate_name(const char *name);
// "60.6 TFLOP/s", "1181 TOP/s" or "3081 GB/s", as data sheets give them. The rate's name decides the unit.
Words words_of_rate(const char *name, double value);
