// What a command has to work with, and the commands. Each returns an Outcome or a negative errno.
#pragma once

#include "api/client/connection.h"
#include "api/client/outcome.h"
#include "api/client/output.h"

typedef struct Client {
    Options options;
    Connection connection;
    Consumer consumer;
    bool json;
    double timeout_s; // 0 leaves a job's to the daemon
    json_t *devices;  // their names; NULL for all
    char **arguments; // after the command, and NULL-terminated
} Client;

typedef int Handler(Client *client, Error *error);

Handler command_status, command_run, command_checks, command_selftest, command_jobs, command_show,
    command_cancel, command_release, command_resume, command_clear, command_hold, command_silence,
    command_events, command_report, command_compare, command_pairs;
