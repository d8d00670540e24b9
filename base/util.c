#include "base/util.h"

#include <stdlib.h>

#include "base/buffer.h"

void *must(void *allocation)
{
    if (!allocation) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return allocation;
}

void *xcalloc(size_t count, size_t size)
{
    return must(calloc(MAX(count, 1), size));
}

void *xrealloc(void *old, size_t size)
{
    return must(realloc(old, MAX(size, 1)));
}

char *xstrdup(const char *text)
{
    return must(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    return FORMATTED(format);
}

void free_indirect(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_of(double *values, size_t count)
{
    if (count == 0)
        return 0;
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

double lower_median_of(double *values, size_t count)
{
    const double upper = median_of(values, count);
    return count > 0 && count % 2 == 0 ? values[count / 2 - 1] : upper;
}

int name_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (streq(names[i], name))
            return i;
    return -1;
}

char *name_list(const char *const *names)
{
    Buffer list = {0};
    for (size_t i = 0; names[i]; i++)
        buffer_list(&list, names[i]);
    return buffer_take(&list);
}

const char *skip_byte_order_mark(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

char *only_word(const char *text)
{
    static const char blank[] = " \t\r\n";
    text += strspn(text, blank);
    const size_t length = strcspn(text, blank);
    return length == 0 || text[length + strspn(text + length, blank)] ? NULL : must(strndup(text, length));
}

char *make_printable(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) // C1 controls, in UTF-8
            at[0] = at[1] = '?';
        if (*at < ' ' || *at == 0x7f)
            *at = '?';
    }
    return text;
}
