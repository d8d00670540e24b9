#include "kernels/framework/check.h"

#include "base/field.h"

enum { MAX_NAMES = 64 };

const char *const fault_names[] = {"bit_flip", "zero",  "nan",  "lost_write",  "alias",
                                   "slow",     "crash", "hang", "lost_launch", NULL};

const Check *check_find(const char *name)
{
    for (size_t i = 0; check_table[i]; i++)
        if (streq(check_table[i]->name, name))
            return check_table[i];
    return NULL;
}

int check_read_name(const char *field, const json_t *value, const Check **check, Error *error)
{
    const char *names[MAX_NAMES] = {0};
    for (size_t i = 0; check_table[i]; i++)
        names[i] = check_table[i]->name;
    int found = -1;
    TRY(field_choice(field, value, names, &found, error));
    if (found < 0)
        return field_refuse(field, value, error, "the name of a check");
    *check = check_table[found];
    return 0;
}

static json_t *chosen_names(const Param *param, uint64_t mask)
{
    json_t *names = json_array();
    for (unsigned i = 0; param->choices[i]; i++)
        if (mask == 0 || mask >> i & 1)
            json_array_append_new(names, json_string(param->choices[i]));
    return names;
}

static int read_set(const Param *param, const json_t *given, json_t **value, Error *error)
{
    AUTO_JSON list = NULL;
    TRY(field_list(param->name, given, MAX_NAMES, &list, error));
    uint64_t mask = list ? 0 : (uint64_t)param->preset;
    JSON_EACH (name, list) {
        int choice = -1;
        TRY(field_choice(param->name, name, param->choices, &choice, error));
        if (choice < 0)
            return field_refuse(param->name, given, error, "a list of names");
        mask |= (uint64_t)1 << choice;
    }
    *value = chosen_names(param, mask);
    return 0;
}

static int read_param(const Param *param, const json_t *given, json_t **value, Error *error)
{
    uint64_t integer = (uint64_t)param->preset;
    double number = param->preset;
    bool flag = param->preset != 0;
    switch (param->type) {
    case PARAM_INTEGER:
        TRY(field_integer(param->name, given, (uint64_t)param->min, (uint64_t)param->max, &integer, error));
        *value = json_integer((json_int_t)integer);
        break;
    case PARAM_NUMBER:
        TRY(field_number(param->name, given, param->min, param->max, &number, error));
        *value = json_measure(number);
        break;
    case PARAM_FLAG:
        TRY(field_flag(param->name, given, &flag, error));
        *value = json_boolean(flag);
        break;
    case PARAM_SET:
        return read_set(param, given, value, error);
    case PARAM_JSON:
        *value = field_absent(given) ? NULL : json_incref((json_t *)given);
        break;
    }
    return 0;
}

static int read_params(const Check *check, const json_t *given, json_t *params, Error *error)
{
    const char *names[MAX_NAMES] = {0};
    for (size_t i = 0; check->params[i].name; i++)
        names[i] = check->params[i].name;
    TRY(field_object("params", given, names, error));
    for (const Param *param = check->params; param->name; param++) {
        json_t *value = NULL;
        TRY(read_param(param, json_object_get(given, param->name), &value, error));
        if (value)
            json_object_set_new(params, param->name, value);
    }
    return check->validate ? check->validate(params, error) : 0;
}

int check_read_params(const Check *check, const json_t *given, json_t **params, Error *error)
{
    AUTO_JSON read = json_object();
    const int status = read_params(check, given, read, error);
    if (status < 0)
        return error_prefix(error, status, "%s", check->name);
    *params = json_incref(read);
    return 0;
}

int check_at_most(const char *what, double value, double most, Error *error)
{
    return value > most ? error_set(error, -EINVAL, "%s is %.0f; it must be at most %.0f", what, value, most)
                        : 0;
}

bool check_spans_nodes(const json_t *params)
{
    return json_get_integer(params, "nodes") > 1;
}

bool check_is_intrusive(const Check *check, const json_t *params)
{
    return check->intrusive || (check->is_large && check->is_large(params));
}

static json_t *describe_param(const Param *param)
{
    static const char *const types[] = {"integer", "number", "flag", "set", "json"};
    json_t *entry = json_pack("{ss ss}", "description", param->description, "type", types[param->type]);
    if (param->type == PARAM_SET)
        json_object_update_new(entry,
                               json_pack("{so so}", "default", chosen_names(param, (uint64_t)param->preset),
                                         "choices", chosen_names(param, 0)));
    else if (param->type == PARAM_FLAG)
        json_object_set_new(entry, "default", json_boolean(param->preset != 0));
    else if (param->type != PARAM_JSON)
        json_object_update_new(entry, json_pack("{so so so}", "default", json_measure(param->preset), "min",
                                                json_measure(param->min), "max", json_measure(param->max)));
    return entry;
}

json_t *check_describe(const Check *check)
{
    json_t *params = json_object(), *faults = json_array();
    for (const Param *param = check->params; param->name; param++)
        json_object_set_new(params, param->name, describe_param(param));
    for (unsigned kind = 0; fault_names[kind]; kind++)
        if (check->faults & TAKES(kind))
            json_array_append_new(faults, json_string(fault_names[kind]));
    return json_pack("{ss ss sb so so sb}", "name", check->name, "description", check->description, "intrusive",
                     check->intrusive, "params", params, "faults", faults, "aims_at_sm", check->aims_at_sm);
}
