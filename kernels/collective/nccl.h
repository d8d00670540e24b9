// NCCL, loaded at run time. A process has one communicator, which lasts until the process ends. Its calls can
// block for as long as another rank is away, so they belong on a thread that can be left behind.
#pragma once

#include "base/json.h"
#include "kernels/device/device.h"

// Makes NCCL listen on `interface` alone. On failure the device has the error.
int nccl_load(Device *device, const char *interface);
// Such as 22809.
int nccl_version(void);

// One rank makes the id, and every rank starts with it.
int nccl_make_id(json_t **id, Error *error);
int nccl_start(Device *device, const json_t *id, size_t rank, size_t ranks, Error *error);

// These queue work on the device. `words` counts the 32-bit words that a rank sends to one other.
int nccl_all_reduce(const uint32_t *in, uint32_t *out, uint64_t words, bool floats, Error *error);
int nccl_all_gather(const uint32_t *in, uint32_t *out, uint64_t words, Error *error);
// Sends the nth block of `in` to rank `first` + n, and receives the nth block of `out` from it.
int nccl_swap(const uint32_t *in, uint32_t *out, uint64_t words, size_t first, size_t peers, Error *error);

// For any thread, and neither blocks. The first tells of an error in work that is queued, or of an abort. The
// second ends the kernels that wait for other ranks, and makes every later call fail.
int nccl_check(Error *error);
void nccl_abort(void);
