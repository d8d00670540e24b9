#include "daemon/settings/settings.h"

#include <net/if.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/address.h"
#include "base/field.h"
#include "base/file.h"
#include "daemon/settings/expect.h"
#include "daemon/settings/ini_file.h"
#include "daemon/settings/suites.h"
#include "kernels/framework/check.h"

#define DEFAULT_PATROL_SHARE 0.1

typedef enum SettingType { PATH, ADDRESS, NAME, LIST, COUNT, SECONDS, CHOICE, SWITCH } SettingType;

typedef struct Setting {
    const char *key;
    size_t offset;
    SettingType type;
    bool fixed; // a reload cannot change it
    const char *preset;
    double min, max; // for a path, of its length
    const char *const *choices;
} Setting;

static const char *const contexts[] = {"persistent", "on-demand", NULL};
static const char *const switches[] = {"no", "yes", "false", "true", "off", "on", "0", "1", NULL};

#define AT(member) offsetof(Settings, member)
enum { RELOADS, FIXED };
static const Setting table[] = {
    {"socket", AT(socket), PATH, FIXED, "/run/gpuvet/api.sock", 0,
     sizeof((struct sockaddr_un){0}.sun_path) - 1},
    {"listen", AT(listen), ADDRESS, FIXED, "127.0.0.1:19400"},
    {"tls_listen", AT(tls_listen), ADDRESS, FIXED, "none"},
    {"tls_certificate", AT(tls_certificate), PATH, RELOADS, "none", 0, PATH_MAX},
    {"tls_key", AT(tls_key), PATH, RELOADS, "none", 0, PATH_MAX},
    {"state_dir", AT(state_dir), PATH, FIXED, "/var/lib/gpuvet", 1, PATH_MAX},
    {"kernel_log", AT(kernel_log), PATH, FIXED, "/dev/kmsg", 0, PATH_MAX},
    {"infiniband_dir", AT(infiniband_dir), PATH, FIXED, "/sys/class/infiniband", 0, PATH_MAX},
    {"emulate", AT(emulate), COUNT, FIXED, "0", 0, MAX_GPUS},
    {"node_name", AT(node_name), NAME, FIXED, "auto"},
    {"expected_gpus", AT(expected_gpus), COUNT, RELOADS, "auto", EXPECT_AS_ON_BUS, MAX_GPUS},
    {"ignore_ports", AT(ignore_ports), LIST, RELOADS, "none", 0, 256},
    {"collective_interface", AT(collective_interface), NAME, RELOADS, "none"},
    {"context", AT(context), CHOICE, RELOADS, "persistent", .choices = contexts},
    {"probe_interval_s", AT(probe_interval), SECONDS, RELOADS, "60", 0.05, 86400},
    {"sample_interval_s", AT(sample_interval), SECONDS, RELOADS, "5", 0.05, 600},
    {"hang_timeout_s", AT(hang_timeout), SECONDS, RELOADS, "5", 0.3, 600},
    {"driver_timeout_s", AT(driver_timeout), SECONDS, RELOADS, "30", 0.3, 600},
    {"tenant_wait_s", AT(tenant_wait), SECONDS, RELOADS, "2", 0, 600},
    {"queue_limit", AT(queue_limit), COUNT, RELOADS, "1000", 1, 10000},
    {"history_jobs", AT(history_jobs), COUNT, RELOADS, "5000", 10, 1000000},
    {"history_days", AT(history_days), COUNT, RELOADS, "30", 1, 3650},
    {"dcgm_metrics", AT(dcgm_metrics), SWITCH, RELOADS, "no", .choices = switches},
};

typedef struct Loading {
    Settings *settings;
    const char *path;
    json_t *seen;
} Loading;

static void *slot_of(const Settings *settings, const Setting *setting)
{
    return (char *)settings + setting->offset;
}

static bool is_text(const Setting *setting)
{
    return setting->type == PATH || setting->type == ADDRESS || setting->type == NAME;
}

static int set_text(const Setting *setting, const char *given, const char *file, char **slot, Error *error)
{
    if (strcasecmp(given, "none") == 0 || strcasecmp(given, "off") == 0)
        given = "";
    AUTO_FREE char *text = file_beside(setting->type == PATH && *given ? file : "", given);
    Address address;
    if (setting->type == ADDRESS && *text && address_parse(text, &address, error) < 0)
        return error_prefix(error, -EINVAL, "%s", setting->key);
    const double length = (double)strlen(text);
    if (setting->type == PATH && (length < setting->min || length > setting->max))
        return error_set(error, -EINVAL, "%s must be a path of 1 to %.0f bytes", setting->key, setting->max);
    free(*slot);
    *slot = xstrdup(text);
    return 0;
}

// A relative path is as seen from `file`, which is empty for the command line.
static int set(Settings *settings, const Setting *setting, const char *text, const char *file, Error *error)
{
    void *slot = slot_of(settings, setting);
    AUTO_JSON value = json_text(text);
    uint64_t count = 0;
    double seconds = 0;
    switch (setting->type) {
    case PATH:
    case ADDRESS:
    case NAME:
        return set_text(setting, text, file, slot, error);
    case LIST:
        json_replace(slot, NULL);
        return !*text || strcasecmp(text, "none") == 0
                   ? 0
                   : field_list(setting->key, value, (size_t)setting->max, slot, error);
    case COUNT:
        if (setting->min < 0 && strcasecmp(text, "auto") == 0) {
            *(int *)slot = (int)setting->min;
            return 0;
        }
        TRY(field_integer(setting->key, value, (uint64_t)MAX(setting->min, 0), (uint64_t)setting->max, &count,
                          error));
        *(int *)slot = (int)count;
        return 0;
    case SECONDS:
        TRY(field_number(setting->key, value, setting->min, setting->max, &seconds, error));
        *(Micros *)slot = micros_from_seconds(seconds);
        return 0;
    default:
        TRY(field_choice(setting->key, value, setting->choices, slot, error));
        if (setting->type == SWITCH)
            *(int *)slot %= 2;
        return 0;
    }
}

static int set_by_key(Settings *settings, const char *key, const char *text, const char *file, Error *error)
{
    AUTO_BUFFER known = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(table); i++) {
        if (streq(table[i].key, key))
            return set(settings, &table[i], text, file, error);
        buffer_list(&known, table[i].key);
    }
    return error_set(error, -EINVAL, "unknown setting \"%s\"; the settings are %s", key, buffer_text(&known));
}

static int set_xid_class(Settings *settings, const char *key, const char *text, Error *error)
{
    AUTO_JSON name = json_text(key);
    AUTO_JSON value = json_text(text);
    uint64_t code = 0;
    int chosen = 0;
    TRY(field_integer("a key in [xid]", name, 1, XID_MAX, &code, error));
    TRY(field_choice("the Xid's class", value, xid_class_names, &chosen, error));
    settings->xid_classes[code] = (XidClass)chosen;
    return 0;
}

static int set_floor(json_t *floors, const char *key, const char *text, Error *error)
{
    AUTO_FREE char *check = xasprintf("%.*s", (int)strcspn(key, "."), key);
    const Check *found = check_find(check);
    const char *rate = strchr(key, '.');
    if (!found || !found->rates || !rate)
        return error_set(error, -EINVAL, "\"%s\" is not CHECK.RATE, such as memory.bandwidth_bytes_per_s", key);
    AUTO_FREE char *rates = name_list(found->rates);
    if (name_index(found->rates, rate + 1) < 0)
        return error_set(error, -EINVAL, "%s has no rate \"%s\"; it has %s", check, rate + 1, rates);
    AUTO_JSON value = json_text(text);
    double least = 0;
    TRY(field_number(key, value, 0, 1e30, &least, error));
    json_object_set_new(floors, key, json_real(least));
    return 0;
}

static int set_patrol(Settings *settings, const char *key, const char *text, Error *error)
{
    AUTO_JSON value = json_text(text);
    double seconds = 0;
    if (streq(key, "share"))
        return field_number(key, value, 0.001, 1, &settings->patrol_share, error);
    if (!streq(key, "idle_s"))
        return error_set(error, -EINVAL, "unknown setting \"%s\"; [patrol] has idle_s and share", key);
    if (strcasecmp(text, "none") != 0 && strcasecmp(text, "off") != 0)
        TRY(field_number(key, value, 0.05, 30 * 86400, &seconds, error));
    settings->patrol_idle = micros_from_seconds(seconds);
    return 0;
}

static int take_line(void *owner, const char *section, const char *key, const char *text, Error *error)
{
    Loading *loading = owner;
    if (strncmp(section, "suite ", 6) == 0)
        return suites_take(loading->settings->suites, loading->path, section + 6 + strspn(section + 6, " "),
                           key, text, error);
    AUTO_FREE char *name = xasprintf("%s %s", section, key);
    if (json_object_get(loading->seen, name))
        return error_set(error, -EINVAL, "%s is set twice", key);
    json_object_set_new(loading->seen, name, json_true());
    if (streq(section, "xid"))
        return set_xid_class(loading->settings, key, text, error);
    if (streq(section, "floors"))
        return set_floor(loading->settings->floors, key, text, error);
    if (streq(section, "warning floors"))
        return set_floor(loading->settings->warning_floors, key, text, error);
    if (streq(section, "expect"))
        return expect_take(&loading->settings->expected, key, text, error);
    if (streq(section, "patrol"))
        return set_patrol(loading->settings, key, text, error);
    if (!*section)
        return set_by_key(loading->settings, key, text, loading->path, error);
    return error_set(
        error, -EINVAL,
        "unknown section [%s]; the sections are [xid], [floors], [warning floors], [expect], [patrol] "
        "and [suite NAME], and other settings go above them",
        section);
}

static int load(Settings *settings, const char *path, const json_t *flags, Error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(table); i++)
        TRY(set(settings, &table[i], table[i].preset, "", error));
    if (!path && access(DEFAULT_SETTINGS_FILE, F_OK) == 0)
        path = DEFAULT_SETTINGS_FILE;
    if (path) {
        AUTO_JSON seen = json_object();
        TRY(ini_file_read(path, take_line, &(Loading){settings, path, seen}, error));
        if (suites_validate(settings->suites, error) < 0 || expect_validate(&settings->expected, error) < 0)
            return error_prefix(error, -EINVAL, "%s", path);
    }
    JSON_EACH_MEMBER (key, text, flags)
        TRY(set_by_key(settings, key, json_string_value(text), "", error));
    struct stat log;
    if (stat(settings->kernel_log, &log) == 0 && S_ISREG(log.st_mode))
        return error_set(error, -EINVAL,
                         "kernel_log is the regular file %s, whose lines may be from any boot; it must be "
                         "/dev/kmsg, a FIFO or none",
                         settings->kernel_log);
    if (settings->expected.ports > 0 && !*settings->infiniband_dir)
        return error_set(error, -EINVAL, "[expect] asks for ports, and infiniband_dir is none");
    // NCCL would read some of these characters as a list or a pattern.
    if (strlen(settings->collective_interface) >= IF_NAMESIZE ||
        strpbrk(settings->collective_interface, " \t,:/^=*"))
        return error_set(error, -EINVAL,
                         "collective_interface is \"%.80s\"; it must be the name of one network interface, "
                         "such as eth0, or none",
                         settings->collective_interface);
    if (settings->patrol_idle && settings->context == CONTEXT_ON_DEMAND)
        return error_set(error, -EINVAL, "[patrol] needs a context on an idle GPU, and context is on-demand");
    if (*settings->tls_listen && !(*settings->tls_certificate && *settings->tls_key))
        return error_set(error, -EINVAL, "tls_listen needs tls_certificate and tls_key");
    if (!*settings->tls_listen && (*settings->tls_certificate || *settings->tls_key))
        return error_set(error, -EINVAL,
                         "tls_certificate and tls_key need tls_listen; `listen` never speaks TLS");
    return 0;
}

int settings_load(const char *path, const json_t *flags, Settings **settings, Error *error)
{
    Settings *fresh = xcalloc(1, sizeof *fresh);
    fresh->patrol_share = DEFAULT_PATROL_SHARE;
    fresh->floors = json_object();
    fresh->warning_floors = json_object();
    fresh->suites = builtin_suites();
    const int status = load(fresh, path, flags, error);
    if (status < 0)
        settings_free(fresh);
    else
        *settings = fresh;
    return status;
}

void settings_free(Settings *settings)
{
    for (size_t i = 0; i < ARRAY_LENGTH(table); i++)
        if (is_text(&table[i]))
            free(*(char **)slot_of(settings, &table[i]));
    json_decref(settings->ignore_ports);
    expect_free(&settings->expected);
    json_decref(settings->floors);
    json_decref(settings->warning_floors);
    json_decref(settings->suites);
    free(settings);
}

void settings_keep_fixed(Settings *fresh, const Settings *running, Buffer *differing)
{
    for (const Setting *setting = table; setting < table + ARRAY_LENGTH(table); setting++) {
        void *to = slot_of(fresh, setting), *from = slot_of(running, setting);
        if (!setting->fixed ||
            (is_text(setting) ? streq(*(char **)to, *(char **)from) : *(int *)to == *(int *)from))
            continue;
        buffer_list(differing, setting->key);
        if (is_text(setting)) {
            free(*(char **)to);
            *(char **)to = xstrdup(*(char **)from);
        } else {
            *(int *)to = *(int *)from;
        }
    }
}
