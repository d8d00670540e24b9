// gpuvet-runner: holds a GPU's context and runs checks on it, as protocol.h describes. A kernel fault poisons
// the whole process, so after one it reports and exits, and the daemon starts another.
#include <stdlib.h>
#include <unistd.h>

#include "daemon/runner/order.h"

static int open_rig(Rig *rig, const char *kind, const char *uuid, Error *error)
{
    Device *device = NULL;
    TRY((streq(kind, "emulated") ? device_open_emulated : device_open_cuda)(uuid, &device, error));
    const int status = rig_open(rig, device);
    *error = device->error;
    return status;
}

// CUDA is shown our GPU alone, whatever the daemon's environment says, and no MPS server: a fault in a shared
// context would take its other clients down.
static void set_cuda_environment(const char *uuid)
{
    setenv("CUDA_VISIBLE_DEVICES", uuid, true);
    setenv("CUDA_MPS_PIPE_DIRECTORY", "/dev/null", true);
    setenv("CUDA_MODULE_LOADING", "LAZY", true);
    setenv("CUDA_CACHE_DISABLE", "1", true);
}

int main(int argc, char **argv)
{
    Runner runner = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, .daemon = channel_to_parent()};
    if (argc != 3)
        return EXIT_FAILURE;
    set_cuda_environment(argv[2]);
    Error error;
    const int status = open_rig(&runner.rig, argv[1], argv[2], &error);
    if (status < 0) {
        const char *reason = status == -EBUSY || status == -ENOMEM ? "busy" : "unavailable";
        channel_tell(&runner.daemon,
                     json_pack("{ss ss si so}", "type", "unavailable", "reason", reason, "cuda_error",
                               device_first_cuda_error(), "message", json_text(error.text)));
        _exit(EXIT_FAILURE);
    }
    channel_tell(&runner.daemon, json_pack("{ss}", "type", "ready"));

    for (;;) {
        AUTO_JSON message = runner.waiting ? runner.waiting : channel_await(&runner.daemon, -1);
        runner.waiting = NULL;
        if (streq(json_get_text(message, "type"), "run"))
            order_execute(&runner, message);
    }
}
