// Validates what a caller sent. Each refusal is -EINVAL and names the field, its value and what is allowed.
// `value` is the field's JSON, or NULL when it is absent, which leaves the result as it was: set the default
// first. null counts as absent, and numbers and flags may come as strings.
#pragma once

#include "base/json.h"

// Refuses with "NAME is VALUE; it must be ALLOWED".
void field_explain(const char *name, const json_t *value, Error *error, const char *allowed, ...)
    PRINTF_LIKE(4, 5);
#define field_refuse(...) (field_explain(__VA_ARGS__), -EINVAL)

bool field_absent(const json_t *value);
// An object with no members but `known`, a NULL-terminated list.
int field_object(const char *name, const json_t *value, const char *const *known, Error *error);
// The same, for an object whose members are read one by one. Each of `fields`, which end with {0}, is pointed
// at the member of its name, or at NULL.
typedef struct Field {
    const char *name;
    const json_t **value;
} Field;
int field_members(const char *name, const json_t *value, const Field *fields, Error *error);
int field_integer(const char *name, const json_t *value, uint64_t min, uint64_t max, uint64_t *result,
                  Error *error);
int field_number(const char *name, const json_t *value, double min, double max, double *result, Error *error);
int field_flag(const char *name, const json_t *value, bool *result, Error *error);
// A date, or a date and time as in RFC 3339, which is in UTC unless it has an offset.
int field_time(const char *name, const json_t *value, Micros *result, Error *error);
// Borrows from `value`.
int field_text(const char *name, const json_t *value, size_t max_length, const char **result, Error *error);
// The position among `choices`, in any letter case.
int field_choice(const char *name, const json_t *value, const char *const *choices, int *result, Error *error);
// A list of strings or numbers, from a JSON array or from "a, b". A lone number is a list of one. Never empty.
int field_list(const char *name, const json_t *value, size_t max_length, json_t **result, Error *error);
