#include "kernels/framework/fault.h"

#include <unistd.h>

#include "base/field.h"
#include "kernels/framework/fault.cu"
#include "kernels/framework/run.h"

// Longer than any hang_timeout_s worth drilling, and it ends by itself: a real GPU must never be left spinning.
#define HANG_S 9.5
#define EMULATED_DELAY_S 1e4
#define UNMAPPED_ADDRESS 8

static int read_kind(const json_t *value, const Check *check, Fault *fault, Error *error)
{
    int kind = -1;
    TRY(field_choice("kind", value, fault_names, &kind, error));
    if (kind >= 0 && (check->faults | TAKES(FAULT_LOST_LAUNCH)) & TAKES(kind)) {
        fault->kind = (FaultKind)kind;
        return 0;
    }
    AUTO_BUFFER taken = {0};
    for (unsigned i = 0; fault_names[i]; i++)
        if (check->faults & TAKES(i))
            buffer_list(&taken, fault_names[i]);
    return field_refuse("kind", value, error, "one that %s takes: %s", check->name, buffer_text(&taken));
}

static int read_speed(const json_t *value, const Check *check, Fault *fault, Error *error)
{
    const bool takes_it = name_index((const char *const[]){"gemm", "burn", "p2p", NULL}, check->name) >= 0;
    if (!field_absent(value) && !(fault->kind == FAULT_SLOW && takes_it))
        return field_refuse("speed", value, error, "left out, except in a slow drill of gemm, burn or p2p");
    return field_number("speed", value, 0.05, 1, &fault->speed, error);
}

static int read_peer(const json_t *value, const Check *check, Fault *fault, Error *error)
{
    if (!field_absent(value) && !streq(check->name, "p2p"))
        return field_refuse("peer", value, error, "left out, except in a drill of p2p");
    if (streq(json_string_value(value), "all"))
        fault->peer = FAULT_EVERY_PEER;
    else if (field_integer("peer", value, 0, 1023, &fault->peer, error) < 0)
        return field_refuse("peer", value, error, "a GPU's index or \"all\"");
    return 0;
}

static int read_members(const json_t *value, const Check **check, Fault *fault, Error *error)
{
    const json_t *at = json_object_get(value, "at"), *sm = json_object_get(value, "sm");
    uint64_t bit = 0;
    *fault = (Fault){.sm = FAULT_ANYWHERE, .at = FAULT_ANYWHERE, .peer = FAULT_ANYWHERE};
    TRY(check_read_name("check", json_object_get(value, "check"), check, error));
    TRY(read_kind(json_object_get(value, "kind"), *check, fault, error));
    TRY(field_integer("bit", json_object_get(value, "bit"), 0, 63, &bit, error));
    fault->bit = (unsigned)bit;
    TRY(read_speed(json_object_get(value, "speed"), *check, fault, error));
    TRY(read_peer(json_object_get(value, "peer"), *check, fault, error));
    TRY(field_flag("once", json_object_get(value, "once"), &fault->once, error));
    if (!field_absent(sm) && !(*check)->aims_at_sm)
        return field_refuse("sm", sm, error, "left out, since %s does not test SMs one by one", (*check)->name);
    TRY(field_integer("sm", sm, 0, 1023, &fault->sm, error));
    if (streq(json_string_value(at), "last"))
        fault->at = FAULT_AT_LAST;
    else if (field_integer("at", at, 0, INT64_MAX, &fault->at, error) < 0)
        return field_refuse("at", at, error, "a whole number or \"last\"");
    return 0;
}

int fault_read(const char *name, const json_t *value, const Check **check, Fault *fault, Error *error)
{
    static const char *const members[] = {"check", "kind", "bit", "sm", "at", "speed", "peer", "once", NULL};
    TRY(field_object(name, value, members, error));
    const int status = read_members(value, check, fault, error);
    return status < 0 ? error_prefix(error, status, "%s", name) : 0;
}

static void stall(Device *device, double seconds)
{
    LAUNCH(device, spin, shape_of(1, 1), .nanoseconds = (uint64_t)(MIN(seconds, HANG_S) * 1e9));
}

static void crash(Device *device)
{
    if (device->info.emulated)
        device_fail(device, -EFAULT, "an illegal memory access was encountered (emulated)");
    LAUNCH(device, plant, shape_of(1, 1), .value = (void *)UNMAPPED_ADDRESS, .bytes = 8);
    device_wait(device, DEVICE_EVERYTHING);
}

void fault_begin(Run *run)
{
    Device *device = run->device;
    device->drop_launches = run->fault.kind == FAULT_LOST_LAUNCH;
    if (run->fault.kind == FAULT_CRASH)
        crash(device);
    else if (run->fault.kind == FAULT_HANG && device->info.emulated)
        pause();
    else if (run->fault.kind == FAULT_HANG)
        stall(device, HANG_S);
}

void fault_slow(Run *run, double seconds)
{
    if (run->fault.kind != FAULT_SLOW)
        return;
    if (run->device->info.emulated)
        run->device->clock_skew_s += EMULATED_DELAY_S;
    else
        stall(run->device, seconds);
}

bool fault_in_data(const Run *run)
{
    const FaultKind kind = run->fault.kind;
    return kind == FAULT_BIT_FLIP || kind == FAULT_ZERO || kind == FAULT_NAN || kind == FAULT_LOST_WRITE;
}

uint64_t fault_place(const Run *run, uint64_t count)
{
    if (run->fault.at == FAULT_ANYWHERE)
        return draw(~run->seed, 0) % count;
    return MIN(run->fault.at, count - 1);
}

Corruption fault_corruption(const Run *run, unsigned bytes, uint64_t before)
{
    const unsigned bits = 8 * bytes;
    switch (run->fault.kind) {
    case FAULT_BIT_FLIP:
        return (Corruption){UINT64_MAX, (uint64_t)1 << run->fault.bit % bits};
    case FAULT_ZERO:
        return (Corruption){0, 0};
    case FAULT_NAN: // all ones under the sign is a NaN in every format
        return (Corruption){0, UINT64_MAX >> (65 - bits)};
    case FAULT_LOST_WRITE:
    case FAULT_ALIAS:
        return (Corruption){0, before};
    default:
        return (Corruption){UINT64_MAX, 0};
    }
}

void fault_plant(Run *run, void *value, unsigned bytes, uint64_t before)
{
    LAUNCH(run->device, plant, shape_of(1, 1), .value = value, .bytes = bytes,
           .corruption = fault_corruption(run, bytes, before));
}
