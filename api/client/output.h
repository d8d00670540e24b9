// Text for people. Everything printed here is made printable and fits 80 columns.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "base/words.h"

enum { SCREEN_WIDTH = 80 };

// "0.52 ms", "3.1 s", "2.0 h".
Words words_of_seconds(double seconds);
// An RFC 3339 time as "2026-01-02 13:27:33".
Words words_of_time(const char *time);
// "3", or "3 (emulated)".
Words words_of_device(const json_t *device);

// A member's text, or "" when there is none.
NEVER_NULL const char *text_of(const json_t *object, const char *key);
bool member_is(const json_t *object, const char *key, const char *text);
const char *plural(size_t count);

bool is_terminal(FILE *stream);
// Ends the line, which already has `column` characters. Further lines start at `indent`.
void print_wrapped(size_t column, size_t indent, const char *text);
void print_paragraph(const char *format, ...) PRINTF_LIKE(1, 2);
// "WORD: text", with the word in its colour.
void print_verdict(const char *word, const char *text);
// On one line, unless `indented`.
void print_json(FILE *stream, const json_t *value, bool indented);
// What --json prints: indented for a terminal, and otherwise on one line.
void print_document(const json_t *value);

// A table is a JSON array of rows, the first of which is its heading. The last column wraps.
#define TABLE_ROW(table, ...) \
    table_add(table, (const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))
void table_add(json_t *table, const char *const *cells, size_t count);
void table_print(const json_t *table);
