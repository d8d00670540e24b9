// Messages over a socket: one JSON object a line, each with a "type". Nothing here blocks.
#pragma once

#include "base/json.h"

typedef struct Channel {
    int fd;
    size_t limit; // on one incoming message
    Buffer incoming, outgoing;
} Channel;

// Queues `message`, whose reference it takes, and sends what the socket has room for.
// Both return -EAGAIN while some is left over, and -EPIPE when the other side is gone.
int channel_send(Channel *channel, json_t *message);
int channel_flush(Channel *channel);

// 1 and a message, 0 when none has come yet, -EPIPE at the end, -EBADMSG or -EMSGSIZE for garbage.
int channel_receive(Channel *channel, json_t **message);
// Whether a whole message has been read already, which the socket will not announce again.
bool channel_has_message(const Channel *channel);

void channel_close(Channel *channel);
