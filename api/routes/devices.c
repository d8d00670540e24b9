// The GPUs, their history, and an emulated one's condition.
#include "api/routes/routes.h"
#include "daemon/node/status.h"
#include "daemon/operator.h"
#include "daemon/store/records.h"

int route_choose_by_path(Request *request)
{
    AUTO_JSON names = request->id ? json_pack("[o]", json_text(request->id)) : NULL;
    return route_choose(request, names);
}

json_t *route_chosen_documents(const Request *request)
{
    json_t *devices = json_array();
    FOR_EACH_CHOSEN (gpu, request)
        if (gpu->index != NO_SLOT) // clearing can take a GPU out of its slot
            json_array_append_new(devices, gpu_document(gpu));
    return json_pack("{so}", "devices", devices);
}

void route_reply_chosen(Request *request)
{
    request->reply = reply_of_json(MHD_HTTP_OK, route_chosen_documents(request));
}

void route_show_devices(Request *request)
{
    if (route_choose_by_path(request) == 0)
        request->reply = reply_of_json(MHD_HTTP_OK, request->chosen.all || request->chosen.count > 1
                                                        ? route_chosen_documents(request)
                                                        : gpu_document(request->chosen.gpus[0]));
}

void route_events(Request *request)
{
    const char *uuid = NULL;
    int limit;
    int64_t before;
    if (route_check(request, MHD_HTTP_BAD_REQUEST, route_read_page(request, &uuid, &limit, &before)) < 0)
        return;
    AUTO_JSON rows = records_list_events(request->daemon->store, uuid, before, limit + 1);
    if (!rows) {
        route_refuse_unread(request);
        return;
    }
    json_t *events = json_array();
    for (size_t i = 0; i < MIN((size_t)limit, json_array_size(rows)); i++)
        json_array_append_new(events, row_document(json_array_get(rows, i), 2));
    const bool more = json_array_size(rows) > (size_t)limit;
    json_t *next =
        more ? json_decimal((uint64_t)row_integer(json_array_get(rows, (size_t)limit - 1), 0)) : json_null();
    request->reply = reply_of_json(MHD_HTTP_OK, json_pack("{so so}", "events", events, "next", next));
}

static bool sensors_have_answered(const Request *request)
{
    FOR_EACH_CHOSEN (gpu, request)
        if (gpu->sensor.child.open && gpu->sensor.answered < gpu->sensor.asked)
            return false;
    return true;
}

void route_emulation(Request *request)
{
    AUTO_JSON condition = NULL;
    if (route_choose_by_path(request) < 0 || request_json(request, &condition) < 0)
        return;
    if (!request->daemon->settings->emulate) {
        reply_problem(request, MHD_HTTP_CONFLICT,
                      "only an emulated device takes a condition; use a job's inject on a GPU");
        return;
    }
    FOR_EACH_CHOSEN (gpu, request) {
        if (route_check(request, MHD_HTTP_UNPROCESSABLE_CONTENT,
                        operator_emulate(gpu, condition, &request->error)) < 0)
            return;
    }
    request_wait(request, sensors_have_answered, clock_now() + SECOND, route_reply_chosen);
}
