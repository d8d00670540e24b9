#include "daemon/daemon.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "daemon/jobs/keeping.h"
#include "daemon/jobs/periodic.h"
#include "daemon/jobs/queue.h"
#include "daemon/log.h"

// Deadlines are looked at on a tick, which is quick only while something is under way.
#define BUSY_TICK (25 * MILLISECOND)
#define IDLE_TICK (250 * MILLISECOND)
#define LATE_TICK (100 * MILLISECOND)

Moment daemon_moment(void)
{
    return (Moment){.now = clock_now(), .wall = clock_wall()};
}

Micros daemon_attended_time(Daemon *daemon)
{
    const Micros now = clock_now();
    if (now - daemon->tick_due > LATE_TICK) {
        daemon->paused += now - daemon->tick_due;
        daemon->tick_due = now;
    }
    return now - daemon->paused;
}

void daemon_poke(Daemon *daemon)
{
    daemon->version++;
    sd_event_source_set_enabled(daemon->pass, SD_EVENT_ONESHOT);
}

static void set_tick(Daemon *daemon, Micros due)
{
    daemon->tick_due = due;
    sd_event_source_set_time(daemon->tick, (uint64_t)due);
    sd_event_source_set_enabled(daemon->tick, SD_EVENT_ONESHOT);
}

static void report_damage(Daemon *daemon)
{
    const char *aside = store_moved_aside(daemon->store);
    if (aside)
        health_raise(daemon->node.health, daemon_moment(), "store_damaged", NULL, NULL,
                     "the database was damaged and is kept as %s; latched findings may be lost", aside);
}

static void attend_store(Daemon *daemon)
{
    if (!store_attend(daemon->store, daemon->settings->probe_interval))
        return;
    report_damage(daemon);
    Node *node = &daemon->node;
    for (size_t i = 0; i < node->known_count; i++)
        node->known[i]->unsaved = true;
    node->unsaved = true;
    node->save_due = 0;
    node_save(daemon);
    keeping_save_all(daemon);
}

static int run_pass(sd_event_source *source, void *data)
{
    Daemon *daemon = data;
    daemon_attended_time(daemon);
    attend_store(daemon);
    node_attend(daemon);
    recovery_attend(daemon);
    queue_advance(daemon);
    jobs_attend(daemon);
    queue_fill(daemon);
    periodic_attend(daemon);
    node_save(daemon);
    daemon->version++;
    if (daemon->changed)
        daemon->changed(daemon->observer);

    const Settings *settings = daemon->settings;
    const Micros idle = MIN(IDLE_TICK, MIN(settings->probe_interval, settings->sample_interval));
    const Micros now = clock_now(), due = now + (daemon->jobs.count > 0 ? BUSY_TICK : idle);
    if (daemon->tick_due <= now || due < daemon->tick_due)
        set_tick(daemon, due);
    return 0;
}

void daemon_catch_up(Daemon *daemon)
{
    if (sd_event_source_get_enabled(daemon->pass, NULL) <= 0)
        return;
    sd_event_source_set_enabled(daemon->pass, SD_EVENT_OFF);
    run_pass(daemon->pass, daemon);
}

static int on_tick(sd_event_source *source, uint64_t time, void *daemon)
{
    daemon_poke(daemon);
    daemon_catch_up(daemon);
    return 0;
}

static int learn_surroundings(Daemon *daemon, Error *error)
{
    sd_id128_t boot = SD_ID128_NULL;
    sd_id128_get_boot(&boot);
    sd_id128_to_string(boot, daemon->boot_id);
    const char *name = daemon->settings->node_name;
    if (*name && strcasecmp(name, "auto") != 0)
        snprintf(daemon->host, sizeof daemon->host, "%s", name);
    else
        gethostname(daemon->host, sizeof daemon->host - 1);
    daemon->program_folder = realpath("/proc/self/exe", NULL);
    if (!daemon->program_folder)
        return error_set(error, -ENOENT, "cannot find its own folder through /proc/self/exe: %s",
                         strerror(errno));
    *strrchr(daemon->program_folder, '/') = '\0';
    return 0;
}

int daemon_new(sd_event *loop, Settings *settings, Daemon **result, Error *error)
{
    Daemon *daemon = xcalloc(1, sizeof *daemon);
    *daemon = (Daemon){.loop = loop, .settings = settings, .tick_due = clock_now()};
    int status = learn_surroundings(daemon, error);
    if (status == 0)
        status = store_open(settings->state_dir, loop, &daemon->store, error);
    if (status < 0) {
        settings_free(settings);
        free(daemon->program_folder);
        free(daemon);
        return status;
    }
    if (sd_event_add_defer(loop, &daemon->pass, run_pass, daemon) < 0 ||
        sd_event_add_time(loop, &daemon->tick, CLOCK_MONOTONIC, 0, MILLISECOND, on_tick, daemon) < 0)
        must(NULL);
    // One pass serves all the events that are ready. The tick keeps a flood of them from starving it.
    sd_event_source_set_priority(daemon->pass, SD_EVENT_PRIORITY_IDLE);
    node_restore(daemon);
    discovery_start(daemon);
    report_damage(daemon);
    TAILQ_INIT(&daemon->jobs.active);
    recovery_start(daemon);
    *result = daemon;
    return 0;
}

void daemon_reload(Daemon *daemon, Settings *settings)
{
    AUTO_BUFFER differing = {0};
    settings_keep_fixed(settings, daemon->settings, &differing);
    if (differing.length)
        log_line(LOG_WARNING, "only a restart changes %s", differing.data);
    settings_free(daemon->settings);
    daemon->settings = settings;
    node_take_settings(daemon);
    daemon_poke(daemon);
}

void daemon_stop(Daemon *daemon)
{
    daemon->stopping = true;
    jobs_interrupt(daemon);
    keeping_retry(daemon);
    daemon->recovery.retry_at = 0;
    daemon_poke(daemon);
}

bool daemon_is_stopped(const Daemon *daemon)
{
    return daemon->stopping && !jobs_any_started(daemon) && !node_has_children(daemon);
}

void daemon_free(Daemon *daemon)
{
    node_save(daemon);
    store_close(daemon->store);
    jobs_free(daemon);
    recovery_free(&daemon->recovery);
    node_free(daemon);
    sd_event_source_unref(daemon->pass);
    sd_event_source_unref(daemon->tick);
    settings_free(daemon->settings);
    free(daemon->program_folder);
    free(daemon);
}
