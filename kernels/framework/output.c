#include "kernels/framework/output.h"

#include <inttypes.h>

#include "kernels/framework/output.cu"

// One core reads memory a third faster when it asks for each line this far ahead, a few at a time.
enum { PIECE_WORDS = 128, LINE_WORDS = 16, AHEAD_WORDS = 1024, INTO_L2 = 2 };
enum { TILES_PER_LAUNCH = 2048 };

Output output_poisoned(Run *run, const char *name, uint64_t count, Tile expected)
{
    void *words = run_allocate(run, MEMORY_DEVICE, count * sizeof(uint32_t));
    device_fill(run->device, words, POISON, count);
    return (Output){name, words, count, expected};
}

static json_t *place_of(const Run *run, const Output *output, uint64_t word)
{
    if (output->place)
        return output->place(run, word);
    return json_pack("{ss sI}", "output", output->name, "element", (json_int_t)word);
}

void output_plant(Run *run, const Output *outputs, size_t count)
{
    if (!fault_in_data(run) || run_ready(run) < 0)
        return;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += outputs[i].count;
    uint64_t word = fault_place(run, total);
    for (; word >= outputs->count; outputs++)
        word -= outputs->count;
    fault_plant(run, (uint32_t *)outputs->words + word, sizeof(uint32_t), POISON);
    report_planted(&run->report, place_of(run, outputs, word));
}

static uint64_t words_on_host(const Output *output)
{
    return MIN(output->count, output->expected.length);
}

void output_fetch(Run *run, Output output)
{
    run->report.expected += output.count;
    output.fetched = run_allocate(run, MEMORY_HOST, words_on_host(&output) * sizeof(uint32_t));
    tile_download(run, output.fetched, output.words, words_on_host(&output));
    run->outputs = xrealloc(run->outputs, (run->output_count + 1) * sizeof *run->outputs);
    run->outputs[run->output_count++] = output;
}

static void add_evidence(Run *run, const Output *output, uint64_t word, uint32_t expected, uint32_t actual)
{
    json_t *evidence = place_of(run, output, word);
    json_object_set_new(evidence, "expected", json_hex(expected, 8));
    json_object_set_new(evidence, "actual", json_hex(actual, 8));
    report_evidence(&run->report, evidence);
}

static void add_wrong(Run *run, const Output *output, uint64_t wrong, uint64_t first)
{
    report_wrong(&run->report, wrong, "%" PRIu64 " wrong %s in %s, %s word %" PRIu64, wrong,
                 wrong == 1 ? "value" : "values", output->name, wrong == 1 ? "at" : "among them", first);
}

// `count` of the expected words. Sums are put in `room`.
static const uint32_t *expected_words(const Output *output, uint64_t first, uint64_t count,
                                      float *restrict room)
{
    const float *words = (const float *)output->expected.words + first;
    if (!output->addends)
        return (const uint32_t *)words;
    for (uint64_t i = 0; i < count; i++)
        room[i] = words[i] + output->addends[first + i];
    return (const uint32_t *)room;
}

static void prefetch(const Output *output, uint64_t first)
{
    const float *source = output->addends ? output->addends : output->expected.words;
    for (uint64_t i = first; i < MIN(first + PIECE_WORDS, words_on_host(output)); i += LINE_WORDS) {
        __builtin_prefetch(output->fetched + i, 0, INTO_L2);
        __builtin_prefetch(source + i, 0, INTO_L2);
    }
}

void output_compare_on_host(Run *run, const Output *output)
{
    const uint64_t count = words_on_host(output);
    uint64_t wrong = 0, first_wrong = 0;
    for (uint64_t first = 0; first < count; first += PIECE_WORDS) {
        const uint64_t length = MIN(PIECE_WORDS, count - first);
        float room[PIECE_WORDS];
        prefetch(output, first + AHEAD_WORDS);
        const uint32_t *seen = output->fetched + first, *right = expected_words(output, first, length, room);
        run->report.compared += length;
        if (memcmp(seen, right, length * sizeof *seen) == 0)
            continue;
        for (uint64_t i = 0; i < length; i++) {
            if (seen[i] == right[i])
                continue;
            first_wrong = wrong == 0 ? first + i : first_wrong;
            if (wrong++ < REPORT_MAX_EVIDENCE)
                add_evidence(run, output, first + i, right[i], seen[i]);
        }
    }
    add_wrong(run, output, wrong, first_wrong);
}

static int compare_on_device(Run *run, const Output *output)
{
    const uint64_t length = output->expected.length, step = TILES_PER_LAUNCH * length;
    float *room = output->addends ? run_allocate(run, MEMORY_HOST, length * sizeof *room) : NULL;
    Tally *tally = run_allocate(run, MEMORY_DEVICE, sizeof *tally);
    Tally *seen = run_allocate(run, MEMORY_HOST, sizeof *seen);
    TRY(run_ready(run));
    const uint32_t *tile = expected_words(output, 0, length, room);
    device_fill(run->device, tally, 0, sizeof *tally / sizeof(uint32_t));
    for (uint64_t first = length; first < output->count; first += step) {
        LAUNCH(run->device, compare_tiles, shape_covering(length, COMPARE_BLOCK), .actual = output->words,
               .tile = tile, .first = first, .end = MIN(first + step, output->count),
               .tile_length = (uint32_t)length, .tally = tally);
        *seen = (Tally){0};
        tile_download(run, seen, tally, sizeof *tally / sizeof(uint32_t));
        TRY(run_wait(run));
    }
    run->report.compared += seen->compared;
    for (uint64_t i = 0; i < MIN(seen->wrong, TALLY_EVIDENCE); i++)
        add_evidence(run, output, seen->evidence[i].word, tile[seen->evidence[i].word % length],
                     seen->evidence[i].actual);
    add_wrong(run, output, seen->wrong, seen->evidence[0].word);
    return 0;
}

int output_compare_all(Run *run)
{
    TRY(run_wait(run));
    for (const Output *output = run->outputs; output < run->outputs + run->output_count; output++) {
        output_compare_on_host(run, output);
        if (output->count > output->expected.length)
            TRY(compare_on_device(run, output));
    }
    return 0;
}
