#include "api/client/health.h"

int health_read(Client *client, const json_t *names, json_t **health, Error *error)
{
    AUTO_FREE char *list = json_join(names);
    AUTO_FREE char *path = path_with(names ? "/v1/health?devices=" : "/v1/health", list, "");
    return connection_get(&client->connection, path, health, error);
}

bool health_has_failed(Client *client, const json_t *names, json_t **health)
{
    const int status = health_read(client, names, health, &(Error){0});
    if (status != -EINVAL)
        return status == 0 && outcome_of_health(*health) == OUTCOME_FAIL;
    JSON_EACH (name, names) {
        AUTO_JSON one = json_pack("[O]", name);
        if (health_read(client, one, health, &(Error){0}) == 0 && outcome_of_health(*health) == OUTCOME_FAIL)
            return true;
    }
    return health_read(client, NULL, health, &(Error){0}) == 0 &&
           json_array_clear(json_object_get(*health, "devices")) == 0 &&
           member_is(json_array_get(json_object_get(*health, "findings"), 0), "severity", "fail");
}

// Findings come worst first.
char *health_cause(const json_t *holder)
{
    const json_t *finding = json_array_get(json_object_get(holder, "findings"), 0);
    if (finding && !json_get_text(holder, "reason"))
        return xasprintf("%s: %s", text_of(finding, "code"), text_of(finding, "message"));
    return xstrdup(text_of(holder, json_get_text(holder, "reason") ? "reason" : "store_error"));
}

char *health_summary(const json_t *health)
{
    const json_t *devices = json_object_get(health, "devices"), *culprit = NULL;
    const char *kind = member_is(json_array_get(devices, 0), "kind", "emulated") ? "emulated GPU" : "GPU";
    size_t alike = 0;
    JSON_EACH (device, devices)
        if (outcome_of_health(device) == outcome_of_health(health) && alike++ == 0)
            culprit = device;
    if (outcome_of_health(health) == OUTCOME_PASS)
        return xasprintf("%zu %s%s healthy", alike, kind, alike == 1 ? " is" : "s are");
    Buffer text = {0};
    if (culprit)
        buffer_printf(&text, "%s %lld: ", kind, (long long)json_get_integer(culprit, "index"));
    AUTO_FREE char *cause = health_cause(culprit ? culprit : health);
    buffer_puts(&text, cause);
    if (alike > 1)
        buffer_printf(&text, " (and %zu more GPU%s)", alike - 1, plural(alike - 1));
    return buffer_take(&text);
}

char *health_finding_history(const json_t *finding)
{
    Buffer text = {0};
    buffer_printf(&text, "Since %s UTC", words_of_time(json_get_text(finding, "since")).text);
    if (json_get_integer(finding, "count") > 1)
        buffer_printf(&text, ", seen %lld times", (long long)json_get_integer(finding, "count"));
    if (json_get_text(finding, "job"))
        buffer_printf(&text, ", job %s", text_of(finding, "job"));
    if (json_get_text(finding, "silenced_until"))
        buffer_printf(&text, ", silenced until %s UTC", words_of_time(text_of(finding, "silenced_until")).text);
    return buffer_take(&text);
}

void health_add_trend(json_t *table, const json_t *trend)
{
    const json_t *points = json_object_get(trend, "points"), *first = json_array_get(points, 0);
    const double then = json_get_number(first, "value");
    const double now = json_get_number(json_array_get(points, json_array_size(points) - 1), "value");
    const char *rate = text_of(trend, "rate");
    TABLE_ROW(table, words_of("%s: %s", text_of(trend, "check"), words_of_rate_name(rate).text).text,
              words_of("%.10s", text_of(first, "at")).text, words_of_rate(rate, then).text,
              words_of_rate(rate, now).text, then > 0 ? words_of("%+.1f%%", 100 * (now / then - 1)).text : "");
}

Outcome health_tell(const Client *client, const json_t *health)
{
    AUTO_FREE char *summary = health_summary(health);
    outcome_print(client->consumer, outcome_of_health(health), summary, json_object_get(health, "devices"),
                  NULL);
    return outcome_of_health(health);
}

void health_print_devices(const json_t *devices)
{
    AUTO_JSON table = json_array();
    TABLE_ROW(table, "GPU", "NAME", "STATUS", "STATE", "VERIFIED (UTC)");
    JSON_EACH (device, devices)
        TABLE_ROW(table, words_of("%lld", (long long)json_get_integer(device, "index")).text,
                  text_of(device, "name"), text_of(device, "status"), text_of(device, "state"),
                  words_of_time(json_get_text(device, "verified_at")).text);
    if (json_array_size(devices) > 0)
        table_print(table);
}
