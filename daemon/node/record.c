// The stored form:
//   {"verified_us", "last_runs": {CHECK: {"at_us", "seconds", "failed", "rates"?}},
//    "trends": {"CHECK.RATE": {"check", "rate", "way", "points": [[seconds on the wall clock, value]]}}}
#include "daemon/node/record.h"

#include <stdlib.h>

// How far the wall clock is ahead of the monotonic one.
static Micros wall_ahead(void)
{
    return clock_wall() - clock_now();
}

static LastRun load_last_run(json_t *saved)
{
    json_int_t wall = 0;
    double seconds = 0;
    int failed = false;
    json_t *rates = NULL;
    json_unpack(saved, "{s?I s?b s?O s?F}", "at_us", &wall, "failed", &failed, "rates", &rates, "seconds",
                &seconds);
    return (LastRun){MIN(MAX(wall, 0) - wall_ahead(), clock_now()), seconds, failed, rates};
}

void record_load(Record *record, json_t *saved)
{
    json_t *runs = NULL, *trends = NULL, *points;
    json_int_t verified = 0;
    json_unpack(saved, "{s?o s?o s?I}", "last_runs", &runs, "trends", &trends, "verified_us", &verified);
    *record = (Record){verified};
    JSON_EACH_MEMBER (name, run, runs)
        if (check_find(name))
            *record_last_run(record, check_find(name)) = load_last_run(run);
    JSON_EACH_MEMBER (key, trend, trends) {
        const char *check, *rate, *way;
        double at_s, value;
        if (json_unpack(trend, "{ss ss ss so}", "check", &check, "rate", &rate, "way", &way, "points",
                        &points) < 0)
            continue;
        JSON_EACH (point, points)
            if (json_unpack(point, "[FF]", &at_s, &value) == 0)
                record_add_rate(record, check, rate, way, micros_from_seconds(at_s), value);
    }
}

json_t *record_save(const Record *record)
{
    json_t *runs = json_object(), *trends = json_object();
    for (size_t i = 0; check_table[i]; i++) {
        const LastRun *run = &record->last_runs[i];
        const json_int_t wall = run->at + wall_ahead();
        if (run->at)
            json_object_set_new(runs, check_table[i]->name,
                                json_pack("{sI so sb sO*}", "at_us", wall, "seconds",
                                          json_measure(run->seconds), "failed", run->failed, "rates",
                                          run->rates));
    }
    for (const Trend *trend = record->trends; trend; trend = trend->next) {
        AUTO_FREE char *key = xasprintf("%s.%s", trend->check, trend->rate);
        json_t *points = json_array();
        for (size_t i = 0; i < trend->count; i++)
            json_array_append_new(
                points, json_pack("[Io]", trend->points[i].at_s, json_measure(trend->points[i].value)));
        json_object_set_new(trends, key,
                            json_pack("{ss ss ss so}", "check", trend->check, "rate", trend->rate, "way",
                                      trend->way, "points", points));
    }
    return json_pack("{sI so so}", "verified_us", (json_int_t)record->verified_at, "last_runs", runs, "trends",
                     trends);
}

void record_dispose(Record *record)
{
    for (size_t i = 0; i < RECORD_MAX_CHECKS; i++)
        json_decref(record->last_runs[i].rates);
    for (Trend *trend = record->trends, *next; trend; trend = next) {
        next = trend->next;
        free(trend->check);
        free(trend->rate);
        free(trend->way);
        free(trend);
    }
}

LastRun *record_last_run(Record *record, const Check *check)
{
    size_t at = 0;
    while (check_table[at] != check)
        at++;
    return &record->last_runs[at];
}

// Drops the point whose neighbours are closest together. So the first and the latest stay, and those between
// are spread over the GPU's life.
static void thin_out(Trend *trend)
{
    TrendPoint *points = trend->points, *last = &points[--trend->count], *densest = &points[1];
    for (TrendPoint *point = densest; point < last; point++)
        if (point[1].at_s - point[-1].at_s < densest[1].at_s - densest[-1].at_s)
            densest = point;
    memmove(densest, densest + 1, (size_t)(last - densest) * sizeof *densest);
}

void record_add_rate(Record *record, const char *check, const char *rate, const char *way, Micros wall,
                     double value)
{
    Trend **link = &record->trends;
    while (*link && !(streq((*link)->check, check) && streq((*link)->rate, rate)))
        link = &(*link)->next;
    if (!*link) {
        *link = xcalloc(1, sizeof **link);
        **link = (Trend){.check = xstrdup(check), .rate = xstrdup(rate)};
    }
    Trend *trend = *link;
    if (!streq(trend->way, way)) {
        free(trend->way);
        trend->way = xstrdup(way);
        trend->count = 0;
    }
    trend->points[trend->count++] = (TrendPoint){wall / SECOND, value};
    if (trend->count > TREND_POINTS)
        thin_out(trend);
}

json_t *record_document(const Record *record)
{
    json_t *trends = json_array();
    for (const Trend *trend = record->trends; trend; trend = trend->next) {
        json_t *points = json_array();
        for (const TrendPoint *point = trend->points; point < trend->points + trend->count; point++)
            json_array_append_new(points, json_pack("{so so}", "at", json_time(point->at_s * SECOND), "value",
                                                    json_measure(point->value)));
        json_array_append_new(
            trends, json_pack("{ss ss so}", "check", trend->check, "rate", trend->rate, "points", points));
    }
    const PatrolCount *count = &record->patrol;
    json_t *patrol = count->rounds > 0
                         ? json_pack("{so so so}", "rounds", json_measure(count->rounds), "seconds",
                                     json_measure(count->seconds), "values", json_measure(count->values))
                         : NULL;
    return json_pack("{so so*}", "trends", trends, "patrol", patrol);
}
