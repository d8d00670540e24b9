#include "daemon/settings/suites.h"

#include "base/field.h"
#include "base/file.h"
#include "daemon/settings/kernel_file.h"
#include "kernels/framework/check.h"

static int add_checks(const json_t *suites, json_t *suite, const char *value, Error *error)
{
    AUTO_JSON text = json_text(value);
    AUTO_JSON names = NULL;
    TRY(field_list("checks", text, MAX_CHECKS_IN_JOB, &names, error));
    JSON_EACH (name, names) {
        AUTO_JSON included = json_deep_copy(json_object_get(suites, json_string_value(name)));
        const Check *check = NULL;
        if (included) {
            json_array_extend(suite, included);
        } else {
            TRY(check_read_name("an entry of checks", name, &check, error));
            json_array_append_new(suite, json_pack("{ss}", "name", check->name));
        }
        if (json_array_size(suite) > MAX_CHECKS_IN_JOB)
            break;
    }
    return 0;
}

static int add_kernel(json_t *suite, const char *file, const char *value, Error *error)
{
    AUTO_FREE char *path = file_beside(file, value);
    json_t *params = NULL;
    TRY(kernel_file_read(path, &params, error));
    json_array_append_new(suite, json_pack("{ss so}", "name", "kernel", "params", params));
    return 0;
}

// An entry of a suite is {"name", "params"?}, as in the body of a job. Its name has been validated.
static const Check *check_of(const json_t *entry)
{
    return check_find(json_get_text(entry, "name"));
}

// Each parameter is held to its range as its line is read. Whether they fit together is checked only once the
// suite is `complete`.
static int validate_entry(const json_t *entry, bool complete, Error *error)
{
    Check check = *check_of(entry);
    AUTO_JSON params = NULL;
    if (!complete)
        check.validate = NULL;
    return check_read_params(&check, json_object_get(entry, "params"), &params, error);
}

static int set_param(json_t *suite, const char *key, const char *value, Error *error)
{
    const char *dot = strchr(key, '.');
    if (!dot)
        return error_set(error, -EINVAL,
                         "a suite has no setting \"%s\"; it takes checks, kernel and CHECK.PARAMETER", key);
    AUTO_FREE char *check = xasprintf("%.*s", (int)(dot - key), key);
    AUTO_JSON typed = json_loads(value, JSON_DECODE_ANY, NULL);
    bool listed = false;
    JSON_EACH (entry, suite) {
        if (check_of(entry) != check_find(check))
            continue;
        listed = true;
        json_object_set_new_nocheck(json_ensure(entry, "params", json_object), dot + 1,
                                    typed ? json_incref(typed) : json_text(value));
        TRY(validate_entry(entry, false, error));
    }
    return listed
               ? 0
               : error_set(error, -EINVAL, "\"%s\" is not among the checks listed above in this suite", check);
}

int suites_take(json_t *suites, const char *file, const char *name, const char *key, const char *value,
                Error *error)
{
    AUTO_JSON builtin = builtin_suites();
    if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-")])
        return error_set(error, -EINVAL, "the suite's name \"%s\" must be made of letters, digits, _ and -",
                         name);
    if (json_object_get(builtin, name) || check_find(name))
        return error_set(error, -EINVAL, "\"%s\" is built in; give the suite another name", name);
    json_t *suite = json_ensure(suites, name, json_array);
    if (streq(key, "checks"))
        return add_checks(suites, suite, value, error);
    return streq(key, "kernel") ? add_kernel(suite, file, value, error) : set_param(suite, key, value, error);
}

int suites_validate(const json_t *suites, Error *error)
{
    JSON_EACH_MEMBER (name, suite, suites) {
        if (json_array_size(suite) == 0 || json_array_size(suite) > MAX_CHECKS_IN_JOB)
            return error_set(error, -EINVAL, "[suite %s] must have 1 to %d checks", name, MAX_CHECKS_IN_JOB);
        JSON_EACH (entry, suite)
            if (validate_entry(entry, true, error) < 0)
                return error_prefix(error, -EINVAL, "[suite %s]", name);
    }
    return 0;
}
