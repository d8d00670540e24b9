#include "daemon/runner/order.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/runner/protocol.h"
#include "kernels/framework/run.h"

enum { MOST_BATCHED = RUN_MARKS / FEW_MARKS };

typedef struct Order {
    Runner *runner;
    struct Order *host; // whose guest this is
    const json_t *message, *steps;
    _Atomic bool stopped, intrusive;
} Order;

// One thread's way through an order's checks.
typedef struct Worker {
    Order *order;
    Rig *rig;
    size_t check, end;
    Lane lane; // it takes only the checks of this lane; or all, with LANE_NONE
    Run *run;  // of `check`
    bool wrong_told;
    Micros told_at;
} Worker;

static void execute(Runner *runner, Rig *rig, const json_t *message, Order *host);

static json_t *order_message(const Order *order, const char *type)
{
    return json_pack("{ss sO}", "type", type, "task", json_object_get(order->message, "task"));
}

static json_t *result_message(const Worker *worker, const char *type)
{
    json_t *message = order_message(worker->order, type);
    json_object_set_new(message, "check", json_integer((json_int_t)worker->check));
    json_object_set_new(message, "result", run_result(worker->run));
    return message;
}

// Waits up to `patience` for the first.
static void take_messages(Order *order, Micros patience)
{
    Runner *runner = order->runner;
    for (json_t *message; !runner->waiting && (message = channel_await(&runner->daemon, patience));
         json_decref(message), patience = 0) {
        if (streq(json_get_text(message, "type"), "run"))
            runner->waiting = json_incref(message);
        else if (streq(json_get_text(message, "type"), "met"))
            json_replace(&runner->met, json_incref(json_object_get(message, "values")));
        else
            for (Order *named = order; named; named = named->host)
                named->stopped |= json_get_integer(message, "task") == json_get_integer(named->message, "task");
    }
}

static void tell_progress(Worker *worker, double grace_s)
{
    const bool wrong = worker->run->report.mismatches > 0;
    if (wrong == worker->wrong_told && grace_s == 0 && clock_now() - worker->told_at < PROGRESS_EVERY)
        return;
    json_t *message = result_message(worker, "progress");
    json_object_set_new(message, "fraction", json_measure(worker->run->progress));
    if (grace_s > 0)
        json_object_set_new(message, "grace_s", json_measure(grace_s));
    channel_tell(&worker->order->runner->daemon, message);
    worker->wrong_told = wrong;
    worker->told_at = clock_now();
}

static int checkpoint(Run *run)
{
    Worker *worker = run->owner;
    Order *order = worker->order;
    Runner *runner = order->runner;
    pthread_mutex_lock(&runner->lock);
    tell_progress(worker, run->grace_s);
    take_messages(order, 0);
    if (runner->waiting && run->intrusive && !order->host) {
        AUTO_JSON guest = runner->waiting;
        runner->waiting = NULL;
        const bool dropping = run->device->drop_launches;
        execute(runner, worker->rig, guest, order);
        run->device->drop_launches = dropping;
    }
    pthread_mutex_unlock(&runner->lock);
    return order->stopped ? -ECANCELED : 0;
}

// A check with `team` has no other thread beside it. One that shares memory waits even after a stop, since it
// has to see the others off.
static json_t *meet(Run *run, json_t *mine)
{
    Order *order = ((Worker *)run->owner)->order;
    Runner *runner = order->runner;
    json_t *message = order_message(order, "meet");
    json_object_set(message, "value", mine);
    json_replace(&runner->met, NULL);
    channel_tell(&runner->daemon, message);
    while (!runner->met && (!order->stopped || run->team.shared[run->team.rank])) {
        take_messages(order, PROGRESS_EVERY);
        checkpoint(run);
    }
    return json_incref(runner->met);
}

static Run prepare_run(Worker *worker, size_t check)
{
    const Order *order = worker->order;
    const json_t *step = json_array_get(order->steps, check), *team = json_object_get(order->message, "team");
    Run run = {
        .check = check_find(json_get_text(step, "name")),
        .params = json_object_get(step, "params"),
        .rig = worker->rig,
        .seed = json_get_u64(order->message, "seed"),
        .fault.kind = FAULT_NONE,
        .share = json_get_flag(order->message, "share"),
        .first_mark = order->host ? RUN_MARKS : 0,
        .checkpoint = checkpoint,
        .meet = meet,
        .interface = json_get_text(order->message, "interface"),
        .owner = worker,
        .team = {(size_t)json_get_integer(order->message, "rank"), json_array_size(team), team},
    };
    const json_t *inject = json_object_get(step, "inject");
    Error error;
    if (!run.check ||
        (json_is_object(inject) && fault_read("inject", inject, &run.check, &run.fault, &error) < 0)) {
        fputs("gpuvet-runner: gpuvetd is of another version; restart it\n", stderr);
        _exit(EXIT_FAILURE);
    }
    return run;
}

static bool can_batch(const Run *run)
{
    return run->check->conclude && !check_is_intrusive(run->check, run->params);
}

// Each wait hands the GPU back to a tenant, and each switch costs the tenant about 0.4 ms. So beside one, short
// checks are all queued before any is waited for. Elsewhere they are not, so that a crash names its check.
static size_t start_checks(Worker *worker)
{
    const bool batch = json_get_flag(worker->order->message, "tenant");
    Run *runs = worker->run;
    size_t count = 0;
    do {
        runs[count] = prepare_run(worker, worker->check + count);
        if (count > 0 && !can_batch(&runs[count]))
            break;
        runs[count].first_mark += (unsigned)count * FEW_MARKS;
        run_start(&runs[count++]);
    } while (batch && can_batch(runs) && runs[count - 1].status == 0 && count < MOST_BATCHED &&
             worker->check + count < worker->end);
    return count;
}

static void finish_check(Worker *worker)
{
    Runner *runner = worker->order->runner;
    Run *run = worker->run;
    run_finish(run);
    worker->order->intrusive |= run->intrusive;
    json_t *message = result_message(worker, "result");
    const bool crash = run->report.crashed;
    if (crash)
        json_object_set_new(message, "crash", json_text(run->device->error.text));
    run_dispose(run);
    pthread_mutex_lock(&runner->lock);
    channel_tell(&runner->daemon, message);
    if (crash)
        _exit(EXIT_FAILURE);
    pthread_mutex_unlock(&runner->lock);
    worker->check++;
    worker->wrong_told = false;
    worker->told_at = clock_now();
}

// A timed check runs alone, so that a job takes the sum of its durations. So does a drill of a crash or a hang
// on a real GPU: both streams would see it, and it could be put on the wrong check.
static Lane lane_of(Worker *worker, size_t check)
{
    const Run run = prepare_run(worker, check);
    const json_t *message = worker->order->message;
    const bool upsets_both =
        (run.fault.kind == FAULT_CRASH || run.fault.kind == FAULT_HANG) && !run.rig->device->info.emulated;
    const bool alone = json_get_flag(message, "serial") || json_get_flag(message, "tenant") || run.share ||
                       run_number(&run, "duration_s") > 0 || upsets_both;
    return alone ? LANE_NONE : run.check->lane;
}

static bool run_both_lanes(Worker *worker);

static void *work(void *argument)
{
    Worker *worker = argument;
    AUTO_FREE Run *runs = xcalloc(MOST_BATCHED, sizeof *runs);
    worker->told_at = clock_now();
    while (worker->check < worker->end && !worker->order->stopped) {
        if (worker->lane != LANE_NONE && worker->lane != lane_of(worker, worker->check)) {
            worker->check++;
        } else if (worker->lane != LANE_NONE || !run_both_lanes(worker)) {
            worker->run = runs;
            for (size_t left = start_checks(worker); left > 0; left--, worker->run++)
                finish_check(worker);
        }
    }
    return NULL;
}

// Runs the checks from here up to the next that has no lane. False, with nothing done, unless both lanes have
// some.
static bool run_both_lanes(Worker *worker)
{
    size_t end = worker->check;
    unsigned lanes = 0;
    for (; end < worker->end && lane_of(worker, end) != LANE_NONE; end++)
        lanes |= 1U << lane_of(worker, end);
    if (lanes != (1U << LANE_ARITHMETIC | 1U << LANE_MEMORY))
        return false;
    Worker arithmetic = {worker->order, worker->rig, worker->check, end, LANE_ARITHMETIC};
    Worker memory = {worker->order, rig_beside(worker->rig), worker->check, end, LANE_MEMORY};
    pthread_t thread;
    if (!memory.rig || pthread_create(&thread, NULL, work, &memory) != 0)
        return false;
    work(&arithmetic);
    pthread_join(thread, NULL);
    worker->check = end;
    return true;
}

static void execute(Runner *runner, Rig *rig, const json_t *message, Order *host)
{
    Order order = {runner, host, message, json_object_get(message, "checks")};
    if (!host)
        device_profile(rig->device, true);
    work(&(Worker){&order, rig, .end = json_array_size(order.steps)});
    if (!host)
        device_profile(rig->device, false);
    if (order.intrusive)
        device_trim(rig->device);
    channel_tell(&runner->daemon, order_message(&order, "done"));
}

void order_execute(Runner *runner, const json_t *message)
{
    execute(runner, &runner->rig, message, NULL);
}
