#include "base/words.h"

#include <ctype.h>

Words words_of(const char *format, ...)
{
    Words words;
    AUTO_FREE char *text = FORMATTED(format);
    snprintf(words.text, sizeof words.text, "%s", make_printable(text));
    return words;
}

Words words_of_rate_name(const char *name)
{
    Words words = words_of("%s", name);
    char *unit = strstr(words.text, strstr(name, "_bytes_per_s") ? "_bytes_per_s" : "_ops_per_s");
    if (unit)
        *unit = '\0';
    const bool is_format = strpbrk(words.text, "0123456789") && !strchr(words.text, '_');
    for (char *at = words.text; *at; at++)
        *at = (char)(*at == '_' ? ' ' : (is_format ? toupper((unsigned char)*at) : *at));
    return words;
}

static const char *unit_of(const char *name)
{
    static const char *const floats[] = {"fp", "tf", "bf", "tensor"};
    if (strstr(name, "bytes_per_s"))
        return "B/s";
    for (size_t i = 0; i < ARRAY_LENGTH(floats); i++)
        if (strncmp(name, floats[i], strlen(floats[i])) == 0)
            return "FLOP/s";
    return "OP/s";
}

// Every real GPU's rates get the same prefix, so that they can be compared at a glance.
Words words_of_rate(const char *name, double value)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    const char *unit = unit_of(name);
    const size_t largest = streq(unit, "B/s") ? 3 : 4;
    size_t prefix = 0;
    for (; value >= 100 && prefix < largest; prefix++)
        value /= 1000;
    return words_of(value >= 100 ? "%.0f %s%s" : "%.3g %s%s", value, prefixes[prefix], unit);
}
