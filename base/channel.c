#include "base/channel.h"

#include <sys/socket.h>
#include <unistd.h>

int channel_flush(Channel *channel)
{
    while (channel->outgoing.length) {
        const ssize_t sent =
            send(channel->fd, channel->outgoing.data, channel->outgoing.length, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN || errno == EINTR ? -EAGAIN : -EPIPE;
        buffer_drop_front(&channel->outgoing, (size_t)sent);
    }
    buffer_free(&channel->outgoing);
    return 0;
}

int channel_send(Channel *channel, json_t *message)
{
    json_append(&channel->outgoing, message);
    buffer_puts(&channel->outgoing, "\n");
    json_decref(message);
    return channel_flush(channel);
}

static int take_line(Channel *channel, size_t length, json_t **message)
{
    Error ignored;
    AUTO_JSON parsed = NULL;
    json_parse(channel->incoming.data, length, &parsed, &ignored);
    buffer_drop_front(&channel->incoming, length + 1);
    if (!json_get_text(parsed, "type"))
        return -EBADMSG;
    *message = json_incref(parsed);
    return 1;
}

int channel_receive(Channel *channel, json_t **message)
{
    for (size_t searched = 0;;) {
        const char *text = buffer_text(&channel->incoming);
        const char *end = memchr(text + searched, '\n', channel->incoming.length - searched);
        searched = end ? (size_t)(end - text) : channel->incoming.length;
        if (searched > channel->limit)
            return -EMSGSIZE;
        if (end)
            return take_line(channel, searched, message);

        char bytes[16 * KIB];
        const ssize_t count = recv(channel->fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (count <= 0)
            return -EPIPE;
        buffer_append(&channel->incoming, bytes, (size_t)count);
    }
}

bool channel_has_message(const Channel *channel)
{
    return memchr(buffer_text(&channel->incoming), '\n', channel->incoming.length) != NULL;
}

void channel_close(Channel *channel)
{
    if (channel->fd >= 0)
        close(channel->fd);
    channel->fd = -1;
    buffer_free(&channel->incoming);
    buffer_free(&channel->outgoing);
}
