#include "daemon/health/check_run.h"

static bool is_superset(const json_t *set, const json_t *other)
{
    JSON_EACH (member, other)
        if (!json_has_member(set, member))
            return false;
    return true;
}

static bool is_as_large(const Param *param, double size, double other)
{
    // A whole number whose default is 0 leaves the size to the check, which may choose more or less.
    const bool chosen_by_check = param->type == PARAM_INTEGER && param->preset == 0;
    if (chosen_by_check && (size == 0 || other == 0))
        return size == other || (size == 0 && param->zero_is_all);
    return size >= other;
}

static bool param_covers(const Param *param, const json_t *value, const json_t *other, bool one_rate)
{
    switch (param->type) {
    case PARAM_SET:
        return one_rate || is_superset(value, other);
    case PARAM_FLAG:
        return json_is_true(value) || !json_is_true(other);
    case PARAM_JSON:
        return !other || json_equal(value, other);
    default:
        return is_as_large(param, json_number_value(value), json_number_value(other));
    }
}

bool check_run_needs_company(const CheckRun *run)
{
    return run->gpus > 1 && (run->check->together || run->check->team);
}

bool check_run_covers(const CheckRun *run, const CheckRun *other, bool one_rate)
{
    if (run->check != other->check || (run->shared && !other->shared) ||
        (check_run_needs_company(other) && run->gpus < other->gpus))
        return false;
    for (const Param *param = run->check->params; param->name; param++)
        if (!param_covers(param, json_object_get(run->params, param->name),
                          json_object_get(other->params, param->name), one_rate))
            return false;
    return true;
}

static void append_value(Buffer *text, const json_t *value)
{
    if (!json_is_array(value))
        json_append(text, value);
    JSON_EACH (member, value)
        buffer_printf(text, "%s%s", member_at ? "," : "", json_string_value(member));
}

void check_run_describe(const CheckRun *run, Buffer *text)
{
    AUTO_JSON defaults = NULL;
    check_read_params(run->check, NULL, &defaults, &(Error){0});
    buffer_printf(text, "gpuvet run %s", run->check->name);
    JSON_EACH_MEMBER (name, value, run->params) {
        if (json_equal(value, json_object_get(defaults, name)))
            continue;
        buffer_printf(text, " %s=", name);
        append_value(text, value);
    }
}
