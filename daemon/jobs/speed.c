#include "daemon/jobs/speed.h"

#include <inttypes.h>

#include "base/words.h"
#include "daemon/jobs/throttle.h"

// Of siblings or the past. Healthy cards of one model differ by about a tenth when they run into their power
// limit. A rate that comes with its clock can be corrected for that, and is then steady to a few percent.
#define USUAL_SLOW_SHARE 0.8
#define CLOSE_SLOW_SHARE 0.93
// Of the highest SM clock. At its default power limit, a 70 W card can run at little more than a third.
#define LEAST_CLOCK_SHARE 0.6
#define LEAST_CLOCK_SHARE_AT_POWER_LIMIT 0.25
#define NORMAL_CLOCK_SHARE 0.95
enum { LEAST_HISTORY = 5, MOST_HISTORY = 15, MOST_KEYS = 64 };

// The lower median, or 0 of fewer than `least` values.
static double median(const json_t *list, size_t least)
{
    const size_t count = json_array_size(list);
    if (count < least)
        return 0;
    AUTO_FREE double *values = xcalloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = json_number_value(json_array_get(list, i));
    return lower_median_of(values, count);
}

// "FP64" for fp64_ops_per_s, and "the tensor load" for tensor_ops_per_s.
static void append_subject(Buffer *text, const char *rate)
{
    static const char *const subjects[][2] = {
        {"bandwidth_bytes_per_s", "memory"},           {"to_device_bytes_per_s", "copies to the GPU"},
        {"to_host_bytes_per_s", "copies to the host"}, {"arithmetic_ops_per_s", "plain arithmetic"},
        {"tensor_ops_per_s", "the tensor load"},       {"pair_bytes_per_s", "transfers with other nodes"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(subjects); i++)
        if (streq(rate, subjects[i][0]))
            return buffer_puts(text, subjects[i][1]);
    buffer_puts(text, words_of_rate_name(rate).text);
}

static void append_cause(Buffer *text, const SpeedSample *sample, Cause cause)
{
    const double clock_share = sample->rate.clock_share;
    const Value memory_clock = sample->after->memory_clock_hertz,
                highest = sample->after->memory_max_clock_hertz;
    if (clock_share >= NORMAL_CLOCK_SHARE) {
        buffer_puts(text, ". The SM clock was normal");
    } else if (clock_share > 0) {
        buffer_printf(text, ". The SM clock was at %.0f%% of its highest, held down by ", 100 * clock_share);
        throttle_describe(cause, sample->after, text);
    } else if (cause < CAUSE_POWER_LIMIT) {
        buffer_puts(text, ". The clocks were held down by ");
        throttle_describe(cause, sample->after, text);
    }
    if (memory_clock.known && memory_clock.value < NORMAL_CLOCK_SHARE * highest.value)
        buffer_printf(text, ". The memory clock was %.0f MHz of %.0f", memory_clock.value / 1e6,
                      highest.value / 1e6);
}

// The rate that a clock of `share` would have given. 0 when the clock is not known.
static double at_clock(JudgedRate rate, double share)
{
    return rate.clock_share > 0 ? rate.value * share / rate.clock_share : 0;
}

// What a power limit takes off the clock is not held against a GPU. 0 when the clock is not known.
static double close_share_of(JudgedRate rate, Cause cause)
{
    if (cause == CAUSE_POWER_LIMIT || cause == CAUSE_LOWERED_POWER_LIMIT)
        return CLOSE_SLOW_SHARE * rate.clock_share;
    return rate.clock_share > 0 ? CLOSE_SLOW_SHARE : 0;
}

// At its default power limit a small card is much slower warm than cold, so there only the close share applies
// to its past.
Severity speed_judge(const SpeedSample *sample, char **message)
{
    static const char *const should = "this GPU should reach at least",
                             *const others = "the job's other GPUs of this model reach",
                             *const past = "its own usual rate is";
    const JudgedRate rate = sample->rate;
    const Cause cause = throttle_cause(sample->before, sample->after);
    const bool at_default = rate.clock_share > 0 && cause == CAUSE_POWER_LIMIT;
    const double close_share = close_share_of(rate, cause);
    const double usual_share = sample->slow_share > 0 ? sample->slow_share : USUAL_SLOW_SHARE;
    const struct {
        const char *words;
        double reference, share;
        Severity severity;
    } yardsticks[] = {
        {"this site's floor is", sample->site_floor, 1, SEVERITY_FAIL},
        {should, rate.floor, 1, SEVERITY_WARN},
        {should, at_clock(rate, at_default ? LEAST_CLOCK_SHARE_AT_POWER_LIMIT : LEAST_CLOCK_SHARE), 1,
         SEVERITY_WARN},
        {others, median(sample->siblings, 1), MAX(close_share, usual_share), SEVERITY_WARN},
        {past, median(sample->history, LEAST_HISTORY), at_default ? close_share : MAX(close_share, usual_share),
         SEVERITY_WARN},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(yardsticks); i++) {
        if (rate.value >= yardsticks[i].reference * yardsticks[i].share)
            continue;
        AUTO_BUFFER text = {0};
        append_subject(&text, rate.name);
        buffer_printf(&text, " ran at %s; %s %s", words_of_rate(rate.name, rate.value).text,
                      yardsticks[i].words, words_of_rate(rate.name, yardsticks[i].reference).text);
        append_cause(&text, sample, cause);
        *message = buffer_take(&text);
        return yardsticks[i].severity;
    }
    return SEVERITY_NONE;
}

char *speed_history_key(const char *check, const json_t *params, const JudgedRate *rate)
{
    return xasprintf("%s.%s.%016" PRIx64 "%s%s", check, rate->name, json_fingerprint(params),
                     rate->method ? "." : "", rate->method ? rate->method : "");
}

void speed_remember(json_t *history, const char *key, double value)
{
    // Putting it back moves it to the end, so that the first key is the one longest unused.
    json_t *rates = json_incref(json_ensure(history, key, json_array));
    json_object_del(history, key);
    json_object_set_new(history, key, rates);
    json_array_append_new(rates, json_measure(value));
    if (json_array_size(rates) > MOST_HISTORY)
        json_array_remove(rates, 0);
    if (json_object_size(history) > MOST_KEYS)
        json_object_del(history, json_object_iter_key(json_object_iter(history)));
}
