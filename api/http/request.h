// One HTTP request, from its headers to its reply. A handler either replies or waits.
#pragma once

#include "api/http/auth.h"
#include "api/http/listeners.h"

typedef struct Engine Engine;
typedef struct Route Route;
typedef struct Request Request;
typedef struct Reply Reply;
typedef void Handler(Request *request);
typedef bool Condition(const Request *request);

// A row of the table of routes that the server is given.
struct Route {
    const char *method, *path; // the path may hold one {id}; NULL ends the table
    Access access;
    Handler *handler;
    const char *query[12]; // the parameters it takes
    bool is_constant;      // says nothing of the GPUs, so it never waits for the disk
    bool waits_for_gpus;   // after a reboot, GPUs and their findings have no slots until they are listed
    bool takes_large_body; // with ACCESS_ADMIN
};

struct Request {
    Api *api;
    Daemon *daemon;
    Engine *engine;
    struct MHD_Connection *mhd;
    Connection *connection;
    const Route *route;
    char *id; // the path's {id}
    Access access;
    Buffer body;
    size_t received, reserved; // bytes of the body; of the budget for large ones
    Handler *work, *after_work;
    json_t *query;       // the route's parameters that were given, as strings
    unsigned query_seen; // a bit for each of the route's parameters
    bool dispatched, held;
    uint64_t sync_ticket;

    // For handlers, across their waits.
    Handler *afterwards;
    Job *job;
    json_t *suites; // for `work`, which a reload must not disturb
    bool joined;    // `job` is one that another caller submitted
    GpuChoice chosen;
    Error error; // for route_check
    Micros until;
    uint64_t seen_version;
    json_t *event; // the string that a stream is sending
    size_t unsent; // bytes at the end of `event`
    bool stream_ended;

    TAILQ_ENTRY(Request) link; // in api->waiting
    bool suspended, abandoned;
    bool patient; // waits go on if the client leaves
    Condition *condition;
    Handler *then;
    Micros deadline;
    sd_event_source *hangup;

    Reply *reply;
};

// Calls `then`, if any, once `condition` holds, at `deadline`, when the client has left or the daemon stops.
void request_wait(Request *request, Condition *condition, Micros deadline, Handler *then);
// Calls `then` once the GPUs are listed, or replies with 503 when that takes too long.
void request_when_open(Request *request, Handler *then);
// Waits until the failures found so far are on the disk, so that what is about to be sent reports none that a
// crash could take back. Later ones do not count, or a stream of them would hold it for ever.
void request_hold(Request *request);
// Whether there is a place for this request to wait in. Sets the reply if not.
bool request_find_place(Request *request);
// Without calling `then`.
void request_stop_waiting(Request *request);
// Looks at those that wait, after each pass of the loop.
void requests_review(Api *api);
// For a stream's reader that has nothing to give until its wait is over.
void request_suspend(Request *request);

const char *request_header(const Request *request, const char *name);
// The query's value as a JSON string for base/field.h, or NULL.
const json_t *request_query(const Request *request, const char *name);

// Says that the body has at least `length` bytes. Sets the reply if there is no room for them.
void body_expect(Request *request, size_t length);
// False when it is time to close the connection.
bool body_take(Request *request, const char *bytes, size_t length);
void body_release(Request *request);
// NULL for an empty body. Replies by itself when it is not JSON.
int request_json(Request *request, json_t **body);
// Calls `work`, and then `then` unless `work` has replied. With a large body `work` runs on another thread, for
// one request at a time: it may call request_json and reply_problem, and touch nothing but the request.
void request_work(Request *request, Handler *work, Handler *then);

// libmicrohttpd's callbacks, with the Engine.
enum MHD_Result request_handle(void *data, struct MHD_Connection *mhd, const char *url, const char *method,
                               const char *version, const char *upload, size_t *upload_size, void **context);
void request_complete(void *engine, struct MHD_Connection *mhd, void **context,
                      enum MHD_RequestTerminationCode code);
