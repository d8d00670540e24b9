#include "api/http/listeners.h"

#include <fcntl.h>
#include <grp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "api/http/server.h"
#include "base/address.h"
#include "base/file.h"

enum { ACCEPTS_PER_TURN = 16 };

static Pool *pool_of(Listeners *listeners, Reach reach)
{
    return reach == REACH_SOCKET ? &listeners->local : &listeners->remote;
}

void listeners_note_connection(void *data, struct MHD_Connection *mhd, void **context,
                               enum MHD_ConnectionNotificationCode code)
{
    Listeners *listeners = data;
    Connection *connection = *context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        connection = *context = xcalloc(1, sizeof *connection);
        connection->fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        connection->reach = listeners->reach_by_fd[connection->fd];
        Pool *pool = connection->pool = pool_of(listeners, connection->reach);
        TAILQ_INSERT_TAIL(&pool->connections, connection, link);
        pool->count++;
        return;
    }
    Pool *pool = connection->pool;
    TAILQ_REMOVE(&pool->connections, connection, link);
    pool->count -= !connection->evicted;
    free(connection);
}

Connection *listeners_use(struct MHD_Connection *mhd)
{
    Connection *connection = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    Pool *pool = connection->pool;
    TAILQ_REMOVE(&pool->connections, connection, link);
    TAILQ_INSERT_TAIL(&pool->connections, connection, link);
    return connection;
}

// A newcomer takes the place of whoever has gone longest without a request, so that slow and idle connections
// cannot keep a monitor out.
static bool make_room(Pool *pool)
{
    if (pool->count < pool->limit)
        return true;
    Connection *connection;
    TAILQ_FOREACH (connection, &pool->connections, link) {
        if (connection->waiting || connection->evicted)
            continue;
        shutdown(connection->fd, SHUT_RDWR);
        connection->evicted = true;
        pool->count--;
        return true;
    }
    return false;
}

void listeners_resume(Listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++)
        sd_event_source_set_enabled(listeners->all[i].source, SD_EVENT_ON);
}

static int on_acceptable(sd_event_source *source, int fd, uint32_t events, void *data)
{
    const Listener *listener = data;
    Listeners *listeners = &listener->api->listeners;
    Engine *engine = listener->reach == REACH_TLS ? &listener->api->secure : &listener->api->plain;
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        Address peer = {.length = sizeof peer.storage};
        const int client =
            accept4(fd, (struct sockaddr *)&peer.storage, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        // With no descriptor or memory to spare the client stays in the backlog, which would wake the loop
        // without end.
        if (client < 0 && errno != EAGAIN && errno != ECONNABORTED)
            sd_event_source_set_enabled(source, SD_EVENT_OFF);
        if (client < 0)
            break;
        if (!make_room(pool_of(listeners, listener->reach))) {
            close(client);
            continue;
        }
        if ((size_t)client >= listeners->fd_count) {
            listeners->fd_count = 2 * (size_t)client + 1;
            listeners->reach_by_fd = xrealloc(listeners->reach_by_fd, listeners->fd_count);
        }
        listeners->reach_by_fd[client] = (unsigned char)listener->reach;
        MHD_add_connection(engine->mhd, client, (struct sockaddr *)&peer.storage, peer.length);
        engine_wake(engine);
    }
    return 0;
}

static Reach reach_of(int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    } own = {0};
    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    // An abstract socket has no file, and so no permissions.
    if (own.any.sa_family == AF_UNIX)
        return own.local.sun_path[0] ? REACH_SOCKET : REACH_LOOPBACK;
    const bool loopback = own.any.sa_family == AF_INET ? ntohl(own.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                                       : IN6_IS_ADDR_LOOPBACK(&own.v6.sin6_addr);
    return loopback ? REACH_LOOPBACK : REACH_NETWORK;
}

static int add(Api *api, int fd, bool secure, Error *error)
{
    Listeners *listeners = &api->listeners;
    if (listeners->count == MAX_LISTENERS)
        return error_set(error, -EMFILE, "more than %d listeners", MAX_LISTENERS);
    Listener *listener = &listeners->all[listeners->count++];
    *listener = (Listener){api, secure ? REACH_TLS : reach_of(fd)};
    const int status =
        sd_event_add_io(api->daemon->loop.events, &listener->source, fd, EPOLLIN, on_acceptable, listener);
    if (status < 0)
        return error_set(error, status, "cannot watch a listener: %s", strerror(-status));
    return sd_event_source_set_io_fd_own(listener->source, true);
}

static int bound_socket(const void *address, socklen_t length, const char *name, Error *error)
{
    const int fd =
        socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd >= 0 && bind(fd, address, length) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    error_format(error, "cannot listen on %s: %s", name, strerror(errno));
    file_close(&fd);
    return -EADDRNOTAVAIL;
}

static int open_port(Api *api, const char *text, bool secure, Error *error)
{
    Address address;
    TRY(address_parse(text, &address, error));
    const int fd = bound_socket(&address.storage, address.length, text, error);
    return fd < 0 ? fd : add(api, fd, secure, error);
}

// Only a socket that nobody answers on is a dead daemon's.
static void remove_if_stale(const struct sockaddr_un *address)
{
    struct stat status;
    AUTO_CLOSE probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
        connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
}

static int open_socket(Api *api, const char *path, Error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, path, strlen(path));
    remove_if_stale(&address);
    AUTO_FREE char *folder = file_beside(path, "");
    const mode_t mask = umask(0);
    mkdir(folder, 0755);
    umask(0117);
    const int fd = bound_socket(&address, sizeof address, path, error);
    umask(mask);
    TRY(fd);
    api->listeners.socket_path = xstrdup(path);
    const struct group *group = getgrnam("gpuvet");
    if (group && chown(path, (uid_t)-1, group->gr_gid) < 0 && errno != EPERM)
        return error_set(error, -EIO, "cannot give %s to the group gpuvet: %s", path, strerror(errno));
    return add(api, fd, false, error);
}

int listeners_open(Api *api, Error *error)
{
    const Settings *settings = api->daemon->settings;
    TAILQ_INIT(&api->listeners.local.connections);
    TAILQ_INIT(&api->listeners.remote.connections);
    // Half of the descriptors stay free for the children and the store.
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    api->listeners.local.limit = api->listeners.remote.limit = MIN(MAX_CONNECTIONS, files.rlim_cur / 4);
    // What systemd hands over takes the place of the setting of its kind.
    bool have_socket = false, have_port = false;
    const int activated = sd_listen_fds(true);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + activated; fd++) {
        fcntl(fd, F_SETFL, O_NONBLOCK);
        *(sd_is_socket(fd, AF_UNIX, 0, -1) > 0 ? &have_socket : &have_port) = true;
        TRY(add(api, fd, false, error));
    }
    if (!have_socket && *settings->socket)
        TRY(open_socket(api, settings->socket, error));
    if (!have_port && *settings->listen)
        TRY(open_port(api, settings->listen, false, error));
    if (*settings->tls_listen)
        TRY(open_port(api, settings->tls_listen, true, error));
    if (api->listeners.count == 0)
        return error_set(error, -EINVAL,
                         "socket, listen and tls_listen are all off, so nobody could ask anything");
    return 0;
}

void listeners_close(Listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++)
        sd_event_source_disable_unref(listeners->all[i].source);
    if (listeners->socket_path)
        unlink(listeners->socket_path);
    free(listeners->socket_path);
}
