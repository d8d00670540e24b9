// What a site can set: defaults, then the INI file, then the command line.
#pragma once

#include "base/json.h"
#include "daemon/health/expect.h"
#include "daemon/health/xid.h"

enum { MAX_GPUS = 64, EXPECT_AS_ON_BUS = -1 };

typedef enum ContextPolicy { CONTEXT_PERSISTENT, CONTEXT_ON_DEMAND } ContextPolicy;

typedef struct Settings {
    // Empty when switched off.
    char *socket, *listen, *tls_listen, *tls_certificate, *tls_key, *state_dir, *kernel_log, *infiniband_dir;
    char *node_name;            // "auto" for the host's
    char *collective_interface; // empty when collectives across nodes are off
    int emulate, expected_gpus, queue_limit, history_jobs, history_days;
    int context;      // a ContextPolicy
    int dcgm_metrics; // yes or no
    Micros probe_interval, sample_interval, hang_timeout, driver_timeout, tenant_wait;
    Micros patrol_idle; // 0 for no patrol
    double patrol_share;

    json_t *ignore_ports; // a list of patterns, or NULL

    Expectations expected;
    XidClass xid_classes[XID_MAX + 1];
    json_t *floors, *warning_floors; // {"CHECK.RATE": least}; the second replace the built-in ones
    json_t *suites;                  // {NAME: [{name, params}]}, the built-in ones too
} Settings;

#define DEFAULT_SETTINGS_FILE "/etc/gpuvet/gpuvet.conf"

// `path` NULL is the default file, which need not exist. `flags` is {key: text} from the command line.
int settings_load(const char *path, const json_t *flags, Settings **settings, Error *error);
void settings_free(Settings *settings);

// For a reload: carries over into `fresh` what only a restart can change, and lists the keys that differed.
void settings_keep_fixed(Settings *fresh, const Settings *running, Buffer *differing);
