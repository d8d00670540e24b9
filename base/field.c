#include "base/field.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

enum { SHOWN_LENGTH = 80, MOST_FIELDS = 32 };

// Stops the printing of a value that may have millions of members.
static int append_until_full(const char *piece, size_t length, void *data)
{
    Buffer *shown = data;
    buffer_append(shown, piece, MIN(length, SHOWN_LENGTH + 1));
    return shown->length > SHOWN_LENGTH ? -1 : 0;
}

void field_explain(const char *name, const json_t *value, Error *error, const char *allowed, ...)
{
    AUTO_FREE char *rule = FORMATTED(allowed);
    AUTO_BUFFER shown = {0};
    json_dump_callback(value, append_until_full, &shown,
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    error_format(error, "%s is %.*s%s; it must be %s", name, SHOWN_LENGTH,
                 value ? buffer_text(&shown) : "missing", shown.length > SHOWN_LENGTH ? "..." : "", rule);
}

bool field_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

int field_object(const char *name, const json_t *value, const char *const *known, Error *error)
{
    if (field_absent(value))
        return 0;
    if (!json_is_object(value))
        return field_refuse(name, value, error, "an object");
    JSON_EACH_MEMBER (key, member, value) {
        if (name_index(known, key) >= 0)
            continue;
        AUTO_FREE char *list = name_list(known);
        return error_set(error, -EINVAL, "%s has an unknown field \"%.*s\"; it takes %s", name, SHOWN_LENGTH,
                         key, *list ? list : "none");
    }
    return 0;
}

int field_members(const char *name, const json_t *value, const Field *fields, Error *error)
{
    const char *known[MOST_FIELDS + 1] = {0};
    for (size_t i = 0; i < MOST_FIELDS && fields[i].name; i++) {
        known[i] = fields[i].name;
        *fields[i].value = json_object_get(value, fields[i].name);
    }
    return field_object(name, value, known, error);
}

static bool only_space(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '\0';
}

static bool read_integer(const json_t *value, uint64_t *result)
{
    if (json_is_integer(value)) {
        *result = (uint64_t)json_integer_value(value);
        return json_integer_value(value) >= 0;
    }
    if (json_is_real(value)) { // 1e9
        const double real = json_real_value(value);
        const bool whole = real >= 0 && real <= 0x1p53 && real == trunc(real);
        *result = whole ? (uint64_t)real : 0;
        return whole;
    }
    const char *text = json_string_value(value);
    if (!text)
        return false;
    text += strspn(text, " \t");
    char *end;
    errno = 0;
    *result = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)*text) && errno == 0 && only_space(end);
}

int field_integer(const char *name, const json_t *value, uint64_t min, uint64_t max, uint64_t *result,
                  Error *error)
{
    if (field_absent(value))
        return 0;
    uint64_t number;
    if (!read_integer(value, &number) || number < min || number > max)
        return field_refuse(name, value, error, "a whole number from %" PRIu64 " to %" PRIu64, min, max);
    *result = number;
    return 0;
}

int field_number(const char *name, const json_t *value, double min, double max, double *result, Error *error)
{
    if (field_absent(value))
        return 0;
    double number = json_is_number(value) ? json_number_value(value) : NAN;
    if (json_is_string(value)) {
        char *end;
        const double read = strtod(json_string_value(value), &end);
        if (end != json_string_value(value) && only_space(end))
            number = read;
    }
    if (!(number >= min && number <= max))
        return field_refuse(name, value, error, "a number from %.15g to %.15g", min, max);
    *result = number;
    return 0;
}

int field_flag(const char *name, const json_t *value, bool *result, Error *error)
{
    if (field_absent(value))
        return 0;
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
    int chosen = json_is_true(value);
    if (!json_is_boolean(value) && field_choice(name, value, words, &chosen, error) < 0)
        return field_refuse(name, value, error, "true or false");
    *result = chosen % 2;
    return 0;
}

int field_text(const char *name, const json_t *value, size_t max_length, const char **result, Error *error)
{
    if (field_absent(value))
        return 0;
    if (!json_is_string(value) || json_string_length(value) > max_length)
        return field_refuse(name, value, error, "a string of at most %zu bytes", max_length);
    *result = json_string_value(value);
    return 0;
}

int field_choice(const char *name, const json_t *value, const char *const *choices, int *result, Error *error)
{
    if (field_absent(value))
        return 0;
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    text += strspn(text, " \t");
    for (int i = 0; choices[i]; i++) {
        const size_t length = strlen(choices[i]);
        if (strncasecmp(text, choices[i], length) == 0 && only_space(text + length)) {
            *result = i;
            return 0;
        }
    }
    AUTO_FREE char *list = name_list(choices);
    return field_refuse(name, value, error, "one of %s", list);
}

// Some writers give every number a point, and device 0.0 is device 0.
static void append_item(json_t *list, const json_t *item)
{
    json_array_append_new(list, json_is_real(item) ? json_measure(json_real_value(item))
                                                   : json_incref((json_t *)item));
}

int field_list(const char *name, const json_t *value, size_t max_length, json_t **result, Error *error)
{
    if (field_absent(value))
        return 0;
    AUTO_JSON list = json_array();
    for (size_t i = 0; i < json_array_size(value) && i <= max_length; i++)
        append_item(list, json_array_get(value, i));
    if (json_is_number(value))
        append_item(list, value);
    if (json_is_string(value)) {
        AUTO_FREE char *text = xstrdup(json_string_value(value));
        char *rest = text;
        for (const char *item; json_array_size(list) <= max_length && (item = strsep(&rest, ", \t\r\n"));)
            if (*item)
                json_array_append_new(list, json_string(item));
    }
    if (json_array_size(list) == 0 || json_array_size(list) > max_length)
        return field_refuse(name, value, error, "a list of 1 to %zu entries", max_length);
    *result = json_incref(list);
    return 0;
}

int field_time(const char *name, const json_t *value, Micros *result, Error *error)
{
    if (field_absent(value))
        return 0;
    struct tm parts = {0};
    double seconds = 0;
    const char *rest = json_is_string(value) ? strptime(json_string_value(value), "%Y-%m-%d", &parts) : NULL;
    if (rest && *rest && strchr("Tt ", *rest))
        rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':')
        seconds = strtod(rest + 1, (char **)&rest);
    if (rest && *rest)
        rest = strptime(rest, "%z", &parts);
    const long offset = parts.tm_gmtoff;
    const int day = parts.tm_mday;
    const time_t minute = timegm(&parts) - offset;
    if (!rest || *rest || parts.tm_mday != day || minute <= 0 || !(seconds >= 0 && seconds < 61))
        return field_refuse(name, value, error, "a time such as 2026-03-01 or 2026-03-01T09:12:44Z");
    *result = minute * SECOND + micros_from_seconds(seconds + 1e-7);
    return 0;
}
