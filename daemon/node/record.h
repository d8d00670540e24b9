// What a GPU has shown so far: when it was last verified, how each check last went, and how its speed has
// changed. All of it is stored, except the patrol's count.
#pragma once

#include "kernels/framework/check.h"

enum { RECORD_MAX_CHECKS = 64, TREND_POINTS = 24 };

// A check's last real outcome.
typedef struct LastRun {
    Micros at; // on the monotonic clock; 0 when it has not run
    double seconds;
    bool failed;
    json_t *rates; // {NAME: value}, from the last run that compares across a fleet
} LastRun;

typedef struct TrendPoint {
    json_int_t at_s; // on the wall clock
    double value;
} TrendPoint;

// One rate of one check over the GPU's life.
typedef struct Trend {
    struct Trend *next;
    char *check, *rate, *way;
    size_t count;
    TrendPoint points[TREND_POINTS + 1];
} Trend;

typedef struct PatrolCount {
    double rounds, seconds, values;
} PatrolCount;

typedef struct Record {
    Micros verified_at; // on the wall clock: the last whole, unshared gate or deep that found nothing wrong
    LastRun last_runs[RECORD_MAX_CHECKS]; // as check_table
    Trend *trends;
    PatrolCount patrol;
} Record;

// `saved` is what record_save returned, or NULL.
void record_load(Record *record, json_t *saved);
json_t *record_save(const Record *record);
void record_dispose(Record *record);

LastRun *record_last_run(Record *record, const Check *check);
// A trend starts afresh when the `way` of measuring changes.
void record_add_rate(Record *record, const char *check, const char *rate, const char *way, Micros wall,
                     double value);
// {trends: [{check, rate, points: [{at, value}]}], patrol?: {rounds, seconds, values}}
json_t *record_document(const Record *record);
