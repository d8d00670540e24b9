// The link between the daemon and a child: a channel over a socket pair.
#pragma once

#include "base/channel.h"

// A child finds its end here.
enum { CHANNEL_CHILD_FD = 3 };

// A job can carry a kernel; what comes back is only results.
#define CHANNEL_LIMIT_TO_CHILD (32 * MIB)
#define CHANNEL_LIMIT_FROM_CHILD MIB

// For children, which can afford to wait. They end when the daemon's end closes, and with the daemon.
Channel channel_to_parent(void);
void channel_tell(Channel *channel, json_t *message);
// The next message, or NULL after `timeout` (negative: no limit).
json_t *channel_await(Channel *channel, Micros timeout);
