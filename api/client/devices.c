// gpuvet release, resume, clear, hold and silence.
#include "api/client/devices.h"

#include "api/client/health.h"

int devices_read(Client *client, json_t **devices, Error *error)
{
    AUTO_JSON reply = NULL;
    AUTO_JSON seen = json_object();
    json_replace(devices, json_array());
    if (!client->devices) {
        TRY(connection_get(&client->connection, "/v1/devices", &reply, error));
        json_array_extend(*devices, json_object_get(reply, "devices"));
    }
    JSON_EACH (name, client->devices) {
        AUTO_FREE char *path = path_with("/v1/devices/", json_string_value(name), "");
        TRY(connection_get(&client->connection, path, &reply, error));
        if (!json_object_get(seen, text_of(reply, "uuid")))
            json_array_append(*devices, reply);
        json_object_set_new(seen, text_of(reply, "uuid"), json_true());
    }
    return 0;
}

static int act_on(Client *client, const char *name, const char *action, const json_t *body, json_t *total,
                  Error *error)
{
    AUTO_FREE char *path = path_with("/v1/devices/", name, action);
    AUTO_JSON reply = NULL;
    TRY(connection_post(&client->connection, path, body, &reply, error));
    json_array_extend(json_ensure(total, "devices", json_array), json_object_get(reply, "devices"));
    if (json_object_get(reply, "cleared"))
        json_object_set_new(
            total, "cleared",
            json_integer(json_get_integer(total, "cleared") + json_get_integer(reply, "cleared")));
    return 0;
}

// Neighbours go in one request, as "0-3", so that the daemon closes them at the same time.
static int act_on_each(Client *client, const json_t *devices, const char *action, const json_t *body,
                       json_t *total, Error *error)
{
    long long first = -1;
    JSON_EACH (device, devices) {
        const long long index = json_get_integer(device, "index");
        first = first < 0 ? index : first;
        if (json_get_integer(json_array_get(devices, device_at + 1), "index") == index + 1)
            continue;
        TRY(act_on(client, first == index ? text_of(device, "uuid") : words_of("%lld-%lld", first, index).text,
                   action, body, total, error));
        first = -1;
    }
    return 0;
}

// Every name is looked up first, so that a mistyped one leaves all of the GPUs as they were.
static int act(Client *client, const char *action, Error *error)
{
    double seconds = 0;
    TRY(option_seconds(&client->options, "duration", &seconds, error));
    AUTO_JSON body = json_pack("{so*}", "for_s", seconds > 0 ? json_measure(seconds) : NULL);
    option_copy(&client->options, (const char *[]){"code", "subject", "reason", NULL}, body);
    AUTO_JSON devices = NULL;
    AUTO_JSON total = json_object();
    TRY(client->devices ? devices_read(client, &devices, error)
                        : act_on(client, "all", action, body, total, error));
    TRY(act_on_each(client, devices, action, body, total, error));
    if (client->json) {
        print_document(total);
        return OUTCOME_PASS;
    }
    health_print_devices(json_object_get(total, "devices"));
    const size_t cleared = (size_t)json_get_integer(total, "cleared");
    if (json_object_get(total, "cleared"))
        printf("\n%zu finding%s cleared\n", cleared, plural(cleared));
    return OUTCOME_PASS;
}

int command_release(Client *client, Error *error)
{
    return act(client, "/release", error);
}

int command_resume(Client *client, Error *error)
{
    return act(client, "/resume", error);
}

int command_clear(Client *client, Error *error)
{
    if (!option_flag(&client->options, "devices") && !option_flag(&client->options, "code"))
        return error_set(
            error, -EINVAL,
            "say what to clear, with --devices or --code. To test a GPU before it returns to service, "
            "use gpuvet run deep --clear-on-pass");
    return act(client, "/clear", error);
}

int command_hold(Client *client, Error *error)
{
    if (!option_flag(&client->options, "devices") || !option_flag(&client->options, "reason"))
        return error_set(error, -EINVAL, "hold needs --devices and --reason");
    return act(client, "/hold", error);
}

int command_silence(Client *client, Error *error)
{
    if (!option_flag(&client->options, "code") || !option_flag(&client->options, "duration"))
        return error_set(error, -EINVAL, "silence needs --code and --duration; gpuvet status shows the codes");
    return act(client, "/silence", error);
}
