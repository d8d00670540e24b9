#include "daemon/node/kernel_log.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/loop/log.h"
#include "daemon/node/node.h"

enum { LONGEST_RECORD = 8192, READS_PER_TURN = 16 };

// A GPU that is not listed yet still has its address from an earlier boot, which another may have now.
static Gpu *gpu_at(const Node *node, const PciAddress *address)
{
    FOR_EACH_GPU (gpu, node)
        if (gpu->presence != PRESENCE_UNLISTED &&
            strncmp(gpu->identity.pci_bus_id, address->text, strlen(address->text)) == 0)
            return gpu;
    return NULL;
}

static bool say_the_same(const KernelLine *a, const KernelLine *b)
{
    return streq(a->address.text, b->address.text) && a->xid.code == b->xid.code &&
           a->xid.stated == b->xid.stated && a->xid.cause == b->xid.cause;
}

// An application's Xids may be many, and must not take the room of those that matter.
static void hold(Node *node, const KernelLine *line)
{
    KernelLog *log = &node->kernel_log;
    if (line->xid.code == XID_OFF_THE_BUS && xid_classify(&line->xid, node->settings->xid_classes) >= XID_RESET)
        health_raise(node->health, moment_now(), "gpu_off_bus", line->address.text, NULL,
                     "the GPU at %s has fallen off the bus", line->address.text);
    bool wanted = xid_classify(&line->xid, node->settings->xid_classes) != XID_APPLICATION;
    for (size_t i = 0; i < log->held_count; i++)
        wanted &= !say_the_same(&log->held[i], line);
    if (wanted && log->held_count < MAX_HELD_XIDS)
        log->held[log->held_count++] = *line;
}

void kernel_log_deliver_held(Node *node)
{
    KernelLog *log = &node->kernel_log;
    size_t kept = 0;
    for (const KernelLine *line = log->held; line < log->held + log->held_count; line++) {
        Gpu *gpu = gpu_at(node, &line->address);
        if (!gpu) {
            log->held[kept++] = *line;
            continue;
        }
        gpu_take_xid(gpu, &line->xid);
        if (line->xid.code == XID_OFF_THE_BUS)
            health_end(node->health, "gpu_off_bus", line->address.text);
        node->unsaved = true;
    }
    log->held_count = kept;
}

// Returns whether the line was about this node's GPUs.
static bool deliver(Node *node, const KernelLine *line)
{
    const Moment moment = moment_now();
    Gpu *gpu = gpu_at(node, &line->address);
    if (node->settings->emulate &&
        strncmp(line->address.text, EMULATED_PCI_DOMAIN, strlen(EMULATED_PCI_DOMAIN)) != 0)
        return false;
    if (line->kind == LINE_FATAL_SXID)
        health_raise(node->health, moment, "nvswitch_error", line->address.text, NULL,
                     "the NVSwitch at %s reported the fatal SXid %u", line->address.text, line->xid.code);
    else if (line->kind == LINE_XID && gpu)
        gpu_take_xid(gpu, &line->xid);
    else if (line->kind == LINE_XID)
        hold(node, line);
    else if (gpu)
        health_take_pcie_error(gpu->health, moment, line->kind == LINE_PCIE_CORRECTED,
                               line->is_record ? line->since_boot : moment.now);
    else
        return false;
    return true;
}

static void take_line(Node *node, const char *text, size_t length)
{
    KernelLog *log = &node->kernel_log;
    KernelLine line;
    if (!kernel_line_read(text, length, &log->named, &line) ||
        (line.is_record && line.sequence < log->next_sequence) || !deliver(node, &line))
        return;
    if (line.is_record)
        log->next_sequence = line.sequence + 1;
    node->unsaved = true;
}

// /dev/kmsg gives one record a read; a FIFO gives any piece.
static int on_readable(sd_event_source *source, int fd, uint32_t events, void *data)
{
    Node *node = data;
    Buffer *pending = &node->kernel_log.line;
    char bytes[LONGEST_RECORD];
    for (int turn = 0; turn < READS_PER_TURN; turn++) {
        const ssize_t count = read(fd, bytes, sizeof bytes);
        if (count < 0 && errno == EPIPE) // records were overwritten before we got to them
            continue;
        if (count <= 0)
            break;
        buffer_append(pending, bytes, (size_t)count);
        const char *start = pending->data, *limit = pending->data + pending->length;
        for (const char *end; (end = memchr(start, '\n', (size_t)(limit - start))); start = end + 1)
            take_line(node, start, (size_t)(end - start));
        buffer_drop_front(pending,
                          limit - start > LONGEST_RECORD ? pending->length : (size_t)(start - pending->data));
    }
    return 0;
}

json_t *kernel_log_save(const KernelLog *log)
{
    json_t *held = json_array();
    for (const KernelLine *line = log->held; line < log->held + log->held_count; line++)
        json_array_append_new(held, json_pack("[siis]", line->address.text, (int)line->xid.code,
                                              (int)line->xid.cause, xid_class_names[line->xid.stated]));
    return json_pack("{sI so}", "kernel_log_next", (json_int_t)log->next_sequence, "held_xids", held);
}

static void restore(KernelLog *log, json_t *saved)
{
    json_int_t next = 0;
    json_t *held = NULL;
    json_unpack(saved, "{s?I s?o}", "kernel_log_next", &next, "held_xids", &held);
    log->next_sequence = (uint64_t)next;
    JSON_EACH (entry, held) {
        const char *address, *stated;
        int code, cause;
        if (log->held_count == MAX_HELD_XIDS ||
            json_unpack(entry, "[siis]", &address, &code, &cause, &stated) < 0)
            break;
        KernelLine *line = &log->held[log->held_count++];
        line->xid = (Xid){(unsigned)code, XID_FROM_KERNEL_LOG,
                          (XidClass)MAX(name_index(xid_class_names, stated), 0), (unsigned)cause};
        snprintf(line->address.text, sizeof line->address.text, "%s", address);
    }
}

void kernel_log_open(Node *node, json_t *saved)
{
    KernelLog *log = &node->kernel_log;
    const char *path = node->settings->kernel_log;
    restore(log, saved);
    if (!*path)
        return;
    // A FIFO that we hold open for writing too does not end when its writer leaves.
    struct stat status;
    const bool fifo = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    const int fd = open(path, (fifo ? O_RDWR : O_RDONLY) | O_NONBLOCK | O_CLOEXEC);
    const int failure =
        fd < 0 ? errno : -sd_event_add_io(node->loop->events, &log->source, fd, EPOLLIN, on_readable, node);
    if (failure > 0) {
        log_line(LOG_NOTICE, "cannot follow %s (%s), so Xids come from NVML alone", path, strerror(failure));
        file_close(&fd);
        return;
    }
    sd_event_source_set_io_fd_own(log->source, true);
    sd_event_source_set_enabled(log->source, SD_EVENT_OFF);
}

// Reading waits for the first listing, which usually gives each of this boot's earlier lines its GPU.
void kernel_log_follow(Node *node)
{
    sd_event_source *source = node->kernel_log.source;
    if (source && node->discovery.settled)
        sd_event_source_set_enabled(source, SD_EVENT_ON);
}

void kernel_log_close(KernelLog *log)
{
    sd_event_source_disable_unref(log->source);
    buffer_free(&log->line);
}
