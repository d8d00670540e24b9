#include "kernels/collective/roll_call.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/collective/member.h"
#include "kernels/collective/root.h"

// A rank waits this much longer than the hub, so that it hears whom the hub gave up on.
#define HUBS_MARGIN (2 * SECOND)
#define LIMIT_TO_HUB (8 * KIB)
#define LIMIT_FROM_HUB (MOST_RANKS * LIMIT_TO_HUB)
#define RETRY_AFTER_S 0.02
enum { MOST_LINKS = MOST_RANKS + 64, POLL_MS = 50 };

struct Link {
    Channel channel; // closed once its other end is gone
    json_t *heard;   // its message of this turn
    bool seated;     // its hello was accepted
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): `link` is a name
#define FOR_EACH_LINK(link, call) for (Link *link = (call)->links; link < end_of_links(call); link++)

static Link *end_of_links(const RollCall *call)
{
    return call->links + call->link_count;
}

static void close_link(Link *link)
{
    channel_close(&link->channel);
    json_replace(&link->heard, NULL);
    link->seated = false;
}

static bool is_open(const Link *link)
{
    return link->channel.fd >= 0;
}

// Sends and receives what it can. A link that breaks or talks nonsense is closed.
static void serve(Link *link)
{
    if (!is_open(link))
        return;
    const int sent = channel_flush(&link->channel);
    if (!link->heard && (channel_receive(&link->channel, &link->heard) < 0 || (sent == -EPIPE && !link->heard)))
        close_link(link);
}

// Waits a moment for traffic, and serves the links.
static int wait_for_traffic(RollCall *call)
{
    struct pollfd watched[MOST_LINKS + 1] = {{call->listener, POLLIN}};
    nfds_t count = 1;
    FOR_EACH_LINK (link, call)
        watched[count++] = (struct pollfd){link->heard ? -1 : link->channel.fd,
                                           link->channel.outgoing.length ? POLLIN | POLLOUT : POLLIN};
    poll(watched, count, POLL_MS);
    FOR_EACH_LINK (link, call)
        serve(link);
    return run_checkpoint(call->run);
}

// The hub may work or leave next, so it first sends all that it has queued.
static int deliver(RollCall *call)
{
    const Micros deadline = clock_now() + call->patience;
    FOR_EACH_LINK (link, call) {
        json_replace(&link->heard, NULL);
        while (is_open(link) && channel_flush(&link->channel) == -EAGAIN && clock_now() < deadline) {
            poll(&(struct pollfd){link->channel.fd, POLLOUT}, 1, POLL_MS);
            TRY(run_checkpoint(call->run));
        }
    }
    return 0;
}

static void tell_all(RollCall *call, json_t *message)
{
    AUTO_FREE char *line = json_print(message);
    json_decref(message);
    FOR_EACH_LINK (link, call)
        if (link->seated)
            buffer_printf(&link->channel.outgoing, "%s\n", line);
}

// The hub's side of joining. Its own hello lies in its first link, which has no socket.

static int64_t said(const Link *link, const char *key)
{
    return json_get_integer(link->heard, key);
}

static int check_hello(const RollCall *call, const Link *link, Error *why)
{
    const json_t *terms = json_object_get(link->heard, "terms");
    JSON_EACH_MEMBER (name, ours, json_object_get(call->links->heard, "terms")) {
        if (json_equal(ours, json_object_get(terms, name)))
            continue;
        AUTO_FREE char *here = json_print(ours);
        AUTO_FREE char *there = json_object_get(terms, name) ? json_print(json_object_get(terms, name)) : NULL;
        return error_set(why, -EINVAL,
                         "%s is %.100s on node %" PRId64 " and %s on node 0; it must be the same on all nodes",
                         name, there ? there : "unknown", said(link, "node"), here);
    }
    if (said(link, "node") < 0 || said(link, "node") >= (int64_t)run_integer(call->run, "nodes") ||
        said(link, "rank") < 0 || said(link, "rank") >= said(link, "ranks") || said(link, "ranks") > MOST_RANKS)
        return error_set(why, -EINVAL, "a node or rank is out of range");
    size_t seated = 0;
    FOR_EACH_LINK (other, call) {
        seated += other->seated;
        if (other->seated && said(other, "node") == said(link, "node") &&
            (said(other, "rank") == said(link, "rank") || said(other, "ranks") != said(link, "ranks")))
            return error_set(why, -EINVAL, "two nodes have the node_rank %" PRId64, said(link, "node"));
    }
    return seated < MOST_RANKS ? 0 : error_set(why, -EINVAL, "a collective has at most %d GPUs", MOST_RANKS);
}

static void take_callers(RollCall *call, Error *last_refusal)
{
    for (Link *link = call->links + 1; link < call->links + MOST_LINKS; link++) {
        if (link < end_of_links(call) && is_open(link))
            continue;
        const int fd = accept4(call->listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0)
            break;
        *link = (Link){{fd, LIMIT_TO_HUB}};
        call->link_count = MAX(call->link_count, (size_t)(link - call->links) + 1);
        serve(link);
    }
    // A node whose job was cancelled may come again.
    FOR_EACH_LINK (link, call)
        if (link->seated && is_open(link) &&
            recv(link->channel.fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 0)
            close_link(link);
    FOR_EACH_LINK (link, call) {
        if (!link->heard || link->seated || (link->seated = check_hello(call, link, last_refusal) == 0))
            continue;
        channel_send(&link->channel,
                     json_pack("{ss so}", "type", "refused", "message", json_text(last_refusal->text)));
        close_link(link);
    }
}

static json_t *find_missing(const RollCall *call)
{
    int64_t ranks[MOST_NODES] = {0};
    bool joined[MOST_NODES][MOST_RANKS] = {0};
    FOR_EACH_LINK (link, call) {
        if (!link->seated)
            continue;
        ranks[said(link, "node")] = said(link, "ranks");
        joined[said(link, "node")][said(link, "rank")] = true;
    }
    json_t *missing = json_array();
    for (int64_t node = 0; node < (int64_t)run_integer(call->run, "nodes"); node++)
        for (int64_t rank = ranks[node] ? 0 : -1; rank < ranks[node] && json_array_size(missing) < MOST_RANKS;
             rank++)
            if (rank < 0 || !joined[node][rank])
                json_array_append_new(missing, member_new(node, rank, NULL));
    return missing;
}

static int by_seat(const void *left, const void *right)
{
    const Link *a = left, *b = right;
    if (!a->seated || !b->seated)
        return b->seated - a->seated;
    return (int)((said(a, "node") - said(b, "node")) * MOST_RANKS + said(a, "rank") - said(b, "rank"));
}

// From here on a link's position is its rank.
static int begin(RollCall *call)
{
    qsort(call->links, call->link_count, sizeof *call->links, by_seat);
    while (!call->links[call->link_count - 1].seated)
        close_link(&call->links[--call->link_count]);
    json_replace(&call->members, json_array());
    FOR_EACH_LINK (link, call)
        json_array_append_new(call->members, member_new(said(link, "node"), said(link, "rank"),
                                                        json_get_text(link->heard, "gpu")));
    for (size_t rank = 1; rank < call->link_count; rank++)
        channel_send(&call->links[rank].channel,
                     json_pack("{ss sO si so}", "type", "begin", "members", call->members, "rank", (int)rank,
                               "seed", json_decimal(call->seed)));
    call->links->seated = false; // it needs no telling
    return deliver(call);
}

static int join_as_hub(RollCall *call, const Address *address, json_t *hello, Error *error)
{
    call->listener = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (call->listener < 0 ||
        setsockopt(call->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(call->listener, (const struct sockaddr *)&address->storage, address->length) < 0 ||
        listen(call->listener, MOST_LINKS) < 0)
        return error_set(error, -EADDRINUSE, "node 0 cannot listen on the root's port: %s", strerror(errno));
    *call->links = (Link){{-1}, json_incref(hello), true};
    Error refusal = {0};
    const Micros deadline = clock_now() + call->patience;
    do {
        TRY(wait_for_traffic(call));
        take_callers(call, &refusal);
        json_replace(&call->members, find_missing(call));
    } while (json_array_size(call->members) > 0 && clock_now() < deadline);
    close(call->listener);
    call->listener = -1;
    if (json_array_size(call->members) == 0)
        return begin(call);
    error_format(error, "did not join within %g s%s%.400s", micros_to_seconds(call->patience),
                 *refusal.text ? "; node 0 turned a caller away: " : "", refusal.text);
    tell_all(call, json_pack("{ss sO so}", "type", "missing", "members", call->members, "message",
                             json_text(error->text)));
    TRY(deliver(call));
    return -ETIMEDOUT;
}

// The other ranks' side.

// Until the hub has spoken, is gone or has been silent for too long.
static int await_hub(RollCall *call, Micros connect_by)
{
    const Link *hub = call->links;
    const Micros deadline = clock_now() + call->patience + HUBS_MARGIN;
    while (is_open(hub) && !hub->heard && clock_now() < (hub->channel.outgoing.length ? connect_by : deadline))
        TRY(wait_for_traffic(call));
    return 0;
}

static int take_answer(RollCall *call, const json_t *answer, Error *error)
{
    const char *type = json_get_text(answer, "type"), *message = json_get_text(answer, "message");
    const json_t *members = json_object_get(answer, "members");
    if (streq(type, "refused") && message)
        return error_set(error, -EINVAL, "node 0 turned this node away: %s", message);
    call->rank = (size_t)json_get_integer(answer, "rank");
    call->seed = json_get_u64(answer, "seed");
    const bool begun = streq(type, "begin") && call->rank > 0;
    if (!(begun || (streq(type, "missing") && message)) || call->rank >= json_array_size(members) ||
        json_array_size(members) > MOST_RANKS)
        return error_set(error, -EPROTO, "what answers at the root's address is not gpuvet");
    call->members = json_array();
    JSON_EACH (member, members) {
        const json_t *rank = json_object_get(member, "rank");
        json_array_append_new(call->members, member_new(json_get_integer(member, "node"),
                                                        json_is_integer(rank) ? json_integer_value(rank) : -1,
                                                        json_get_text(member, "gpu")));
    }
    return begun ? 0 : error_set(error, -ETIMEDOUT, "%s", message);
}

static int miss_hub(RollCall *call, Error *error)
{
    call->members = json_pack("[o]", member_new(0, -1, NULL));
    error_add_context(error, "was not reached at %s", json_get_text(call->run->params, "root"));
    return -ETIMEDOUT;
}

// Node 0 may start later than this one.
static int join_hub(RollCall *call, const Address *address, json_t *hello, Error *error)
{
    Link *hub = call->links;
    for (const Micros deadline = clock_now() + call->patience; clock_now() < deadline;) {
        close_link(hub);
        hub->channel = (Channel){
            socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), LIMIT_FROM_HUB};
        if (connect(hub->channel.fd, (const struct sockaddr *)&address->storage, address->length) == 0 ||
            errno == EINPROGRESS) {
            channel_send(&hub->channel, json_incref(hello));
            TRY(await_hub(call, deadline));
        }
        if (hub->heard)
            return take_answer(call, hub->heard, error);
        TRY(run_pause(call->run, RETRY_AFTER_S));
    }
    error_format(error, "nothing answered within %g s. Node 0 listens only on its collective_interface",
                 micros_to_seconds(call->patience));
    return miss_hub(call, error);
}

int roll_call_join(RollCall *call, Run *run, const json_t *terms, Error *error)
{
    const uint64_t node = run_integer(run, "node_rank");
    *call = (RollCall){run,
                       micros_from_seconds(run_number(run, "timeout_s")),
                       node == 0 && run->team.rank == 0,
                       -1,
                       xcalloc(MOST_LINKS, sizeof(Link)),
                       1,
                       .seed = run->seed};
    call->links->channel.fd = -1;
    AUTO_JSON hello =
        json_pack("{ss si si si ss sO}", "type", "hello", "node", (int)node, "rank", (int)run->team.rank,
                  "ranks", (int)run->team.size, "gpu", run->device->info.uuid, "terms", terms);
    Address address;
    if (root_find(json_get_text(run->params, "root"), node == 0 ? run->interface : NULL, &address, error) < 0)
        return node == 0 ? -EADDRNOTAVAIL : miss_hub(call, error);
    return (call->is_hub ? join_as_hub : join_hub)(call, &address, hello, error);
}

static int meet_as_hub(RollCall *call, json_t *mine, json_t **all)
{
    const Micros deadline = clock_now() + call->patience;
    for (size_t rank = 1; rank < call->link_count; rank++) {
        Link *link = &call->links[rank];
        for (serve(link); is_open(link) && !link->heard && clock_now() < deadline;)
            TRY(wait_for_traffic(call));
    }
    *all = json_pack("[O]", mine);
    for (size_t rank = 1; rank < call->link_count; rank++) {
        json_t *value = json_object_get(call->links[rank].heard, "value");
        json_array_append(*all, value ? value : json_null());
    }
    tell_all(call, json_pack("{ss sO}", "type", "all", "values", *all));
    return deliver(call);
}

static int meet_hub(RollCall *call, json_t *mine, json_t **all)
{
    Link *hub = call->links;
    json_replace(&hub->heard, NULL);
    channel_send(&hub->channel, json_pack("{ss sO}", "type", "mine", "value", mine));
    serve(hub);
    TRY(await_hub(call, clock_now() + call->patience));
    json_t *values = json_object_get(hub->heard, "values");
    *all = json_array_size(values) == json_array_size(call->members) ? json_incref(values) : json_pack("[n]");
    return 0;
}

int roll_call_meet(RollCall *call, json_t *mine, json_t **all)
{
    AUTO_JSON taken = mine;
    return (call->is_hub ? meet_as_hub : meet_hub)(call, taken, all);
}

void roll_call_leave(RollCall *call)
{
    FOR_EACH_LINK (link, call)
        close_link(link);
    if (call->listener >= 0)
        close(call->listener);
    free(call->links);
    json_decref(call->members);
}
