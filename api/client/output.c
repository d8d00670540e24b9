#include "api/client/output.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_COLUMNS = 8, GAP = 2, NARROWEST_LAST_COLUMN = 16, LONGEST_ITEM = 20 };

Words words_of_seconds(double seconds)
{
    if (seconds < 1)
        return words_of("%.*f ms", seconds < 0.01 ? 2 : 0, seconds * 1e3);
    if (seconds < 120)
        return words_of("%.1f s", seconds);
    return seconds < 7200 ? words_of("%.1f min", seconds / 60) : words_of("%.1f h", seconds / 3600);
}

Words words_of_time(const char *time)
{
    return time && strlen(time) >= 19 ? words_of("%.10s %.8s", time, time + 11) : words_of("never");
}

Words words_of_device(const json_t *device)
{
    return words_of("%lld%s", (long long)json_get_integer(device, "index"),
                    member_is(device, "kind", "emulated") ? " (emulated)" : "");
}

const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_get_text(object, key);
    return text ? text : "";
}

bool member_is(const json_t *object, const char *key, const char *text)
{
    return streq(json_get_text(object, key), text);
}

const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

bool is_terminal(FILE *stream)
{
    return isatty(fileno(stream)) && !streq(getenv("TERM"), "dumb");
}

static int colour_of(const char *word)
{
    enum { RED = 31, GREEN, YELLOW };
    static const struct {
        const char *word;
        int colour;
    } colours[] = {{"pass", GREEN},     {"healthy", GREEN},  {"fail", RED},           {"failed", RED},
                   {"NO", RED},         {"warn", YELLOW},    {"degraded", YELLOW},    {"unknown", YELLOW},
                   {"not run", YELLOW}, {"skipped", YELLOW}, {"inconclusive", YELLOW}};
    const char *refused = getenv("NO_COLOR");
    for (size_t i = 0; i < ARRAY_LENGTH(colours); i++)
        if (streq(colours[i].word, word) && !(refused && *refused) && is_terminal(stdout))
            return colours[i].colour;
    return 0;
}

static void print_coloured(const char *word)
{
    const int colour = colour_of(word);
    if (colour)
        printf("\033[%dm%s\033[0m", colour, word);
    else
        fputs(word, stdout);
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += starts_character(*text);
    return width;
}

static size_t bytes_within(const char *text, size_t width)
{
    size_t bytes = 0;
    while (text[bytes] && (!starts_character(text[bytes]) || width-- > 0))
        bytes++;
    return bytes;
}

// After an item of a list if one ends near there, so that "FP64 60.6 TFLOP/s" stays together. Else after a
// word.
static size_t line_length(const char *text, size_t fit)
{
    for (size_t end = fit; end > 1 && end + LONGEST_ITEM > fit; end--)
        if (text[end] == ' ' && text[end - 1] == ',')
            return end;
    const char *space = memrchr(text, ' ', fit + 1);
    return space && space > text ? (size_t)(space - text) : fit;
}

void print_wrapped(size_t column, size_t indent, const char *text)
{
    AUTO_FREE char *printable = make_printable(xstrdup(text));
    const char *rest = printable;
    for (size_t fit; rest[fit = bytes_within(rest, SCREEN_WIDTH - column)]; column = indent) {
        const size_t length = line_length(rest, fit);
        printf("%.*s\n%*s", (int)length, rest, (int)indent, "");
        rest += length + strspn(rest + length, " ");
    }
    print_coloured(rest);
    putchar('\n');
}

void print_paragraph(const char *format, ...)
{
    AUTO_FREE char *text = FORMATTED(format);
    print_wrapped(0, 0, text);
}

void print_verdict(const char *word, const char *text)
{
    const Words printable = words_of("%s", word);
    print_coloured(printable.text);
    fputs(": ", stdout);
    print_wrapped(strlen(printable.text) + 2, 2, text);
}

void print_json(FILE *stream, const json_t *value, bool indented)
{
    json_dumpf(value, stream,
               JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15) | (indented ? JSON_INDENT(2) : JSON_COMPACT));
    fputc('\n', stream);
}

void print_document(const json_t *value)
{
    print_json(stdout, value, is_terminal(stdout));
}

void table_add(json_t *table, const char *const *cells, size_t count)
{
    json_t *row = json_array();
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *printable = make_printable(xstrdup(cells[i]));
        json_array_append_new(row, json_text(printable));
    }
    json_array_append_new(table, row);
}

static const char *cell_of(const json_t *row, size_t column)
{
    return json_string_value(json_array_get(row, column));
}

// Narrows the widest columns until the last has room.
static void measure(const json_t *table, size_t last, size_t *widths)
{
    JSON_EACH (row, table)
        for (size_t i = 0; i <= last; i++)
            widths[i] = MAX(widths[i], width_of(cell_of(row, i)));
    for (;;) {
        size_t total = MIN(widths[last], NARROWEST_LAST_COLUMN), widest = 0;
        for (size_t i = 0; i < last; i++) {
            total += widths[i] + GAP;
            widest = widths[i] > widths[widest] ? i : widest;
        }
        if (total <= SCREEN_WIDTH)
            return;
        widths[widest]--;
    }
}

static void print_row(const json_t *row, const size_t *widths)
{
    size_t last = json_array_size(row) - 1, column = 0;
    while (last > 0 && !*cell_of(row, last))
        last--;
    for (size_t i = 0; i < json_array_size(row) - 1 && i <= last; i++) {
        const char *cell = cell_of(row, i);
        if (width_of(cell) > widths[i])
            printf("%.*s~", (int)bytes_within(cell, widths[i] - 1), cell);
        else
            print_coloured(cell);
        if (i < last)
            printf("%*s", (int)(widths[i] - MIN(width_of(cell), widths[i]) + GAP), "");
        column += widths[i] + GAP;
    }
    print_wrapped(MIN(column, SCREEN_WIDTH), column, cell_of(row, json_array_size(row) - 1));
}

void table_print(const json_t *table)
{
    size_t widths[MOST_COLUMNS] = {0};
    measure(table, json_array_size(json_array_get(table, 0)) - 1, widths);
    JSON_EACH (row, table)
        print_row(row, widths);
}
