#include "daemon/ipc/channel.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

Channel channel_to_parent(void)
{
    struct stat status;
    if (fstat(CHANNEL_CHILD_FD, &status) < 0 || !S_ISSOCK(status.st_mode)) {
        fprintf(stderr, "%s is a part of gpuvetd, which starts it\n", program_invocation_short_name);
        exit(2);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return (Channel){.fd = CHANNEL_CHILD_FD, .limit = CHANNEL_LIMIT_TO_CHILD};
}

static void wait_for(const Channel *channel, short events, Micros timeout)
{
    const struct timespec limit = {timeout / SECOND, timeout % SECOND * 1000};
    ppoll(&(struct pollfd){.fd = channel->fd, .events = events}, 1, timeout < 0 ? NULL : &limit, NULL);
}

// The children leave with _exit: the driver's exit handlers can hang, and the kernel frees everything anyway.
void channel_tell(Channel *channel, json_t *message)
{
    int status = channel_send(channel, message);
    for (; status == -EAGAIN; status = channel_flush(channel))
        wait_for(channel, POLLOUT, -1);
    if (status < 0)
        _exit(0);
}

json_t *channel_await(Channel *channel, Micros timeout)
{
    const Micros deadline = clock_now() + timeout;
    for (;;) {
        json_t *message = NULL;
        if (channel_receive(channel, &message) < 0)
            _exit(0);
        const Micros left = deadline - clock_now();
        if (message || (timeout >= 0 && left <= 0))
            return message;
        wait_for(channel, POLLIN, timeout < 0 ? -1 : left);
    }
}
