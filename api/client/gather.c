#include "api/client/gather.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/client/output.h"

typedef struct Source {
    char *name;
    char *complaint;  // the first thing that a launcher said of it
    Buffer text;      // its lines, joined again
    size_t last_line; // where that starts
} Source;

typedef struct Gathering {
    const char *file;
    DocumentHandler *handler;
    void *owner;
    Source *sources;
    json_t *positions; // in `sources`, by name
    json_t *answered;  // the set of nodes that a document named
} Gathering;

static Source *source_named(Gathering *gathering, const char *name)
{
    const json_t *position = json_object_get(gathering->positions, name);
    if (position)
        return &gathering->sources[json_integer_value(position)];
    const size_t count = json_object_size(gathering->positions);
    json_object_set_new_nocheck(gathering->positions, name, json_integer((json_int_t)count));
    gathering->sources = xrealloc(gathering->sources, (count + 1) * sizeof(Source));
    gathering->sources[count] = (Source){xstrdup(name)};
    return &gathering->sources[count];
}

static void add_line(Source *source, const char *text)
{
    if (*text)
        source->last_line = source->text.length;
    buffer_puts(&source->text, text);
}

// Cuts "NAME: " or "NAME<tab>" off the line and returns the name, or NULL if there is no such prefix.
static char *cut_prefix(char **line)
{
    char *name = *line;
    const size_t length = strcspn(name, " \t\"{}");
    const bool colon = length > 1 && name[length - 1] == ':' && isblank((unsigned char)name[length]);
    if (!colon && (length == 0 || name[length] != '\t'))
        return NULL;
    name[length - colon] = '\0';
    *line += length + 1;
    return name;
}

// Notes "gpu3: command timeout" for gpu3. A complaint that names no node goes to `otherwise`, if any.
static void take_complaint(Gathering *gathering, char *line, const char *otherwise)
{
    const char *node = cut_prefix(&line);
    Source *source = node || otherwise ? source_named(gathering, node ? node : otherwise) : NULL;
    if (source && !source->complaint)
        source->complaint = xstrdup(line);
}

static void take_line(Gathering *gathering, char *line)
{
    static const char *const no_nodes[] = {"srun",    "slurmstepd", "gpuvet", "Warning",
                                           "WARNING", "NOTICE",     "NOTE",   NULL};
    line[strcspn(line, "\r\n")] = '\0';
    line += strspn(line, " \t\xef\xbb\xbf");
    const char *name = cut_prefix(&line);
    if (!name)
        add_line(source_named(gathering, gathering->file), line);
    else if (streq(name, "clush") || strncmp(name, "pdsh@", strlen("pdsh@")) == 0)
        take_complaint(gathering, line, NULL);
    else if (streq(name, "srun") && streq(cut_prefix(&line), "error"))
        take_complaint(gathering, line, name);
    else if (name_index(no_nodes, name) < 0)
        add_line(source_named(gathering, name), line);
}

static void report_error(const Gathering *gathering, const Source *source, const char *text)
{
    AUTO_JSON document = json_pack("{so}", "error", json_text(text));
    gathering->handler(gathering->owner, source->name, document);
}

// Where the next JSON object starts, or NULL.
static const char *next_object(const char *text)
{
    while ((text = strchr(text, '{')) && text[1 + strspn(text + 1, " \t")] != '"')
        text++;
    return text;
}

// The objects inside a broken document are no documents. A whole one, which may follow it, names its node.
static void report_documents(const Gathering *gathering, const Source *source)
{
    const char *text = buffer_text(&source->text), *end = text + source->text.length;
    for (bool broken = false; (text = next_object(text));) {
        json_error_t stop;
        AUTO_JSON document = json_loadb(text, (size_t)(end - text), JSON_DISABLE_EOF_CHECK, &stop);
        text += document ? stop.position : 1;
        if (!document && !broken)
            report_error(gathering, source, "its output is cut off, or is not valid JSON");
        broken = !document || (broken && !json_object_get(document, "node"));
        if (broken)
            continue;
        json_object_set_new(gathering->answered, text_of(document, "node"), json_true());
        gathering->handler(gathering->owner, source->name, document);
    }
}

// Lines without a prefix, among others that have one, are no node's. A launcher also complains of nodes that
// answered, since gpuvet exits with 1 on a failure.
static void finish(Gathering *gathering)
{
    source_named(gathering, gathering->file);
    const size_t count = json_object_size(gathering->positions);
    for (Source *source = gathering->sources; source < gathering->sources + count; source++)
        report_documents(gathering, source);
    for (Source *source = gathering->sources; source < gathering->sources + count; source++) {
        const char *text = buffer_text(&source->text);
        if (*text == '\0' && source->complaint) {
            if (!json_object_get(gathering->answered, source->name))
                report_error(gathering, source, source->complaint);
        } else if (!next_object(text) && (count == 1 || !streq(source->name, gathering->file))) {
            report_error(gathering, source, *text ? text + source->last_line : "it is empty");
        }
        free(source->name);
        free(source->complaint);
        buffer_free(&source->text);
    }
    free(gathering->sources);
}

int gather_file(const char *path, DocumentHandler *handler, void *owner, Error *error)
{
    const bool piped = streq(path, "-");
    FILE *file = piped ? stdin : fopen(path, "re");
    AUTO_JSON positions = json_object();
    AUTO_JSON answered = json_object();
    Gathering gathering = {piped ? "(input)" : path, handler, owner, .positions = positions,
                           .answered = answered};
    AUTO_FREE char *line = NULL;
    for (size_t room = 0; file && getline(&line, &room, file) > 0;)
        take_line(&gathering, line);
    const int cause = !file || ferror(file) ? errno : 0;
    finish(&gathering);
    if (file && !piped)
        fclose(file);
    return cause ? error_set(error, -EINVAL, "cannot read %s: %s", path, strerror(cause)) : 0;
}
