#pragma once

#include "api/client/client.h"

// By its id, or the start of that. `id` may be NULL, which is an error.
int history_find_job(Client *client, const char *id, json_t **job, Error *error);
// Returns 0, as json_array_append does.
typedef int HistoryHandler(json_t *owner, json_t *item);
// Gives `handler` up to `limit` members of a paged list, such as "/v1/jobs?verdict=fail&" and "jobs".
int history_visit(Client *client, const char *path, const char *member, size_t limit, HistoryHandler *handler,
                  json_t *owner, Error *error);
// The same, but it appends them to `items`.
int history_read(Client *client, const char *path, const char *member, size_t limit, json_t *items,
                 Error *error);
