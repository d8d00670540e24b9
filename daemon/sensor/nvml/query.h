// The calls behind each Query of readings.h.
#pragma once

#include "daemon/sensor/nvml/library.h"
#include "daemon/sensor/readings.h"

// Whose the memory is that is in use and that no listed process holds.
typedef enum Unlisted { UNLISTED_UNKNOWN, UNLISTED_NOBODYS, UNLISTED_PAGE_CACHE } Unlisted;

typedef struct Card {
    nvmlDevice_t device;
    const char *pci_bus_id;
    uint64_t links, links_up; // a bit for each NVLink that has been seen up, and for each that was last time
    Unlisted unlisted;
} Card;

typedef struct Answer {
    nvmlReturn_t result;
    double parts[4]; // in the driver's units
} Answer;

// Any query but QUERY_NONE and QUERY_FIELD.
Answer query_ask(Card *card, const Source *source);

// Fills in each of `fields`, whose ids are set, with one call.
void query_fields(const Card *card, nvmlFieldValue_t *fields, size_t count);
Answer query_field_answer(const nvmlFieldValue_t *field);

// Adds [{pid, name?, memory_bytes?, idle?}] to `processes`.
nvmlReturn_t query_processes(const Card *card, json_t *processes);
// As in sensor/protocol.h.
json_t *query_instances(const Card *card);
// Likewise; NULL when none is up.
json_t *query_nvlinks(const Card *card);
// As the kernel writes it. The caller frees it.
char *query_bus_id(const nvmlPciInfo_t *pci);
Unlisted query_unlisted_memory(nvmlDevice_t device);
// What `processes` hold together. It is not known if that of any one of them is not.
Value query_owned_memory(const json_t *processes);
