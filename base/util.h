// Small things that every part uses. Running out of memory is fatal, here and nowhere else.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_indirect)
#define NEVER_NULL __attribute__((returns_nonnull))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

NEVER_NULL void *must(void *allocation);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xrealloc(void *old, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);
void free_indirect(void *pointer_to_pointer);

// In a function whose arguments end with `format, ...`: the text that they make. The caller frees it.
#define FORMATTED(format)                                                      \
    ({                                                                         \
        va_list arguments;                                                     \
        char *formatted;                                                       \
        va_start(arguments, format);                                           \
        const int formatted_length = vasprintf(&formatted, format, arguments); \
        va_end(arguments);                                                     \
        (char *)must(formatted_length < 0 ? NULL : formatted);                 \
    })

// False when either is NULL.
static inline bool streq(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static inline uint64_t divide_up(uint64_t count, uint64_t group)
{
    return (count + group - 1) / group;
}

// Sorts the values, and returns the middle one: the higher of the middle two, and 0 of none.
double median_of(double *values, size_t count);
// The same, but the lower of the middle two.
double lower_median_of(double *values, size_t count);

// Enumerations have their names in NULL-terminated lists. Returns the position of `name`, or -1.
int name_index(const char *const *names, const char *name);

// "a, b, c", for messages that say what is allowed. The caller frees it.
NEVER_NULL char *name_list(const char *const *names);

// Windows programs put one before UTF-8.
const char *skip_byte_order_mark(const char *text);

// The text's one word, without the blank space around it, or NULL if it has none or several. The caller frees
// it.
char *only_word(const char *text);

// Replaces control characters with '?', so that foreign text cannot drive a terminal or forge a log line.
char *make_printable(char *text);
