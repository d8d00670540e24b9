// Every route, with who may call it.
#pragma once

#include "api/http/reply.h"
#include "api/http/server.h"

extern const Route routes[];

// NOLINTBEGIN(bugprone-macro-parentheses): `gpu` is a name
#define FOR_EACH_CHOSEN(gpu, request)                            \
    for (Gpu * gpu, **gpu##_at = (Gpu **)(request)->chosen.gpus; \
         gpu##_at < (request)->chosen.gpus + (request)->chosen.count && (gpu = *gpu##_at); gpu##_at++)
// NOLINTEND(bugprone-macro-parentheses)

// open.c
Handler route_livez, route_health, route_metrics, route_openapi, route_page;
// submit.c
Handler route_submit;
// jobs.c
Handler route_checks, route_list_jobs, route_show_job, route_cancel_job;
// stream.c
Handler route_job_events;
// devices.c
Handler route_show_devices, route_events, route_emulation;
// Sets `request->chosen` to the GPUs that the path names. Replies if it cannot.
int route_choose_by_path(Request *request);
json_t *route_chosen_documents(const Request *request);
Handler route_reply_chosen;
// actions.c
Handler route_release, route_resume, route_clear, route_hold, route_silence;

// common.c. Those that return a negative errno or NULL have replied.
// Returns `result`. If that is negative, refuses with `status` and the sentence in `request->error`.
int route_check(Request *request, unsigned status, int result);
int route_refuse_unread(Request *request);
// Who sent it, as an Actor names that. The caller frees it.
NEVER_NULL char *route_caller(const Request *request);
// Reads ?wait into `request->until`.
int route_read_wait(Request *request);
// Sets `request->chosen`, from a list for node_choose_gpus.
int route_choose(Request *request, const json_t *names);
// Reads ?device as a UUID or NULL, ?limit and ?cursor. This one leaves the reply to route_check.
int route_read_page(Request *request, const char **uuid, int *limit, int64_t *before);
// The job of the path: in `request->job` while it is active, or else its stored text, which the caller frees.
int route_find_job(Request *request, char **stored);
// Takes a job's text and returns it with no labels, for a tenant who may not be the one that wrote them.
NEVER_NULL char *route_without_labels(char *job);
// Calls `then` once `request->job` has ended and the store has that, or at the deadline.
void route_wait_for_job(Request *request, Micros deadline, Handler *then);
