// One rank's part in an operation: it writes the input, has NCCL move it, and verifies and times the output.
#pragma once

#include "kernels/collective/group.h"

// Those in which data goes straight from sender to receiver come first, since they can say whose it was.
typedef enum Operation {
    OPERATION_ALL_TO_ALL,
    OPERATION_PAIRS, // each rank swaps a block with one other at a time, to find a rank that is slow
    OPERATION_ALL_GATHER,
    OPERATION_ALL_REDUCE,
    OPERATION_ALL_REDUCE_INT32,
    OPERATIONS,
} Operation;
extern const char *const operation_names[];

// A rate under this is slow on one node: it is what two lanes of PCIe 1.0 carry.
#define LEAST_BYTES_PER_S 5e8

typedef struct Exchange {
    Group *group;
    uint32_t block; // words; a buffer has one block for each rank
    uint32_t *in, *out;
    void *tally, *seen; // on the device, and its copy on the host

    // For the next exchange_work.
    Operation operation;
    uint64_t seed;
    bool plants, delays; // the run's drill

    // From it.
    uint64_t expected, compared;
    json_t *evidence, *planted;
} Exchange;

// Takes the memory. On failure the device has the error.
int exchange_open(Exchange *exchange, Group *group, uint64_t bytes);

// A Work, with the Exchange as its argument. It finds:
//   wrong    how many values were
//   from     the ranks whose data they were; empty for a sum
//   seconds  the time of one operation; 0 for a rank that had no partner
int exchange_work(void *argument, json_t *found, Error *error);

// The bytes that nccl-tests divides by the time to get the bus bandwidth.
double exchange_bus_bytes(const Exchange *exchange, Operation operation);
