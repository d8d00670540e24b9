#include "daemon/jobs/document.h"

#include "daemon/daemon.h"

static json_t *with_series(json_t *entry, const Step *step)
{
    json_t *copy = json_copy(entry);
    if (step->series.points)
        json_object_set(copy, "series", step->series.points);
    return copy;
}

// A check that is still running stands under "progress", unless it has found a wrong value: that is final.
json_t *task_document(const Task *task)
{
    const JobRequest *request = &task->job->request;
    json_t *checks = json_array(), *progress = NULL;
    for (size_t i = 0; i < request->count; i++) {
        const Step *step = &task->steps[i];
        json_t *entry =
            step->result ? step->result : (verdict_status_is(step->partial, "fail") ? step->partial : NULL);
        if (entry)
            json_array_append_new(checks, with_series(entry, step));
        if (step->result || progress || task->state == TASK_WAITING)
            continue;
        progress = step->partial && !entry ? with_series(step->partial, step) : json_object();
        json_object_del(progress, "status");
        json_object_update_new(progress, json_pack("{ss so si si}", "name", request->plan[i].check->name,
                                                   "fraction", json_measure(step->fraction), "step", (int)i + 1,
                                                   "steps", (int)request->count));
    }
    json_t *document =
        json_pack("{sO sn so so* sO*}", "device", task->device, "verdict", "checks", checks, "progress",
                  progress, "findings", json_array_size(task->findings) ? task->findings : NULL);
    const Verdict so_far = verdict_of_result(document);
    if (so_far == VERDICT_FAIL)
        json_object_set_new(document, "verdict", json_string(verdict_names[so_far]));
    return document;
}

static json_t *if_true(bool flag)
{
    return flag ? json_true() : NULL;
}

json_t *job_document(const Job *job)
{
    const JobRequest *request = &job->request;
    json_t *results = json_array();
    bool failed = false;
    FOR_EACH_TASK (task, job) {
        json_t *result = task_document(task);
        failed |= json_get_text(result, "verdict") != NULL;
        json_array_append_new(results, result);
    }
    const Micros duration = job->started ? (job->finished ? job->finished : clock_now()) - job->started : 0;
    json_t *document = json_pack(
        "{ss ss sn sn so ss* so ss so sO so* so* so* so* sO* so so so sf sO* so}", "id", job->id, "state",
        job_state_names[job->state], "verdict", "summary", "node", json_text(job->daemon->host), "suite",
        request->suite, "seed", json_decimal(request->seed), "priority", priority_names[request->priority],
        "timeout_s", json_measure(micros_to_seconds(request->timeout)), "labels", request->labels, "share",
        if_true(request->share), "periodic", if_true(job->periodic), "preflight", if_true(job->preflight),
        "drill", if_true(request->inject), "inject", request->inject, "created_at",
        json_time(job->created_wall), "started_at", json_time(job->started_wall), "finished_at",
        json_time(job->finished_wall), "duration_ms", (double)duration / 1e3, "findings", job->findings,
        "results", results);
    if (job_has_ended(job)) {
        verdict_conclude(document, job->daemon->node.discovery.trouble.text[0]
                                       ? job->daemon->node.discovery.trouble.text
                                       : "none has been found");
    } else if (failed) { // a wrong result is the verdict in any state
        AUTO_JSON judged = json_deep_copy(document);
        verdict_conclude(judged, "");
        json_object_set(document, "verdict", json_object_get(judged, "verdict"));
        json_object_set(document, "summary", json_object_get(judged, "summary"));
    }
    return document;
}

char *job_text(const Job *job)
{
    if (job->final_text)
        return xstrdup(job->final_text);
    AUTO_JSON document = job_document(job);
    return json_print(document);
}
