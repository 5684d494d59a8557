#include "guest/link/uplink.h"

#include "guest/core/loop.h"
#include "guest/link/device.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/guest_link.h"

#include <sys/socket.h>
#include <sys/uio.h>

#define READ_BYTES ((size_t)128 * 1024)
/* Each write is an exit from the VM, which costs more than copying this much. */
#define GATHER_MAX_BYTES ((size_t)16 * 1024)
/* No calls are read while this much waits to be sent. */
#define BACKLOG_MAX_BYTES ((size_t)2 * 1024 * 1024)

static struct {
    uplink_call_fn *on_call;
    struct watcher listener; /* For vsock; otherwise its descriptor is -1. */
    struct watcher peer;
    struct buffer in;
    struct buffer out;
    uint64_t link;
    bool is_up;
    uint64_t up_since_ms;
} uplink;

static void update_events(void)
{
    if (uplink.peer.fd < 0)
        return;
    uint32_t events = uplink.out.size ? EPOLLOUT : 0;
    if (!uplink.is_up || uplink.out.size < BACKLOG_MAX_BYTES)
        events |= EPOLLIN;
    /* A serial port reports a hang-up for as long as the host is away, so only a change may wake the loop. */
    if (!uplink.is_up)
        events |= EPOLLET;
    (void)watcher_set(&uplink.peer, events);
}

static void flush(void)
{
    while (uplink.out.size) {
        ssize_t sent = write(uplink.peer.fd, uplink.out.data, uplink.out.size);
        if (sent <= 0)
            return;
        buffer_consume(&uplink.out, (size_t)sent);
    }
}

/* Writes what the device takes, and empties those parts. */
static void send_directly(struct iovec *parts, size_t count)
{
    size_t first = 0;
    while (first < count) {
        ssize_t sent = writev(uplink.peer.fd, parts + first, (int)(count - first));
        if (sent <= 0)
            return;
        size_t left = (size_t)sent;
        for (; first < count && left >= parts[first].iov_len; first++) {
            left -= parts[first].iov_len;
            parts[first].iov_len = 0;
        }
        if (first < count)
            parts[first] = (struct iovec){ (char *)parts[first].iov_base + left, parts[first].iov_len - left };
    }
}

static void send_frame(struct frame frame, const struct span *data, size_t data_count)
{
    uint8_t header[FRAME_HEADER_BYTES];
    uint8_t trailer[FRAME_TRAILER_BYTES];
    struct iovec parts[UPLINK_SPANS_MAX + 3];
    size_t count = 0;

    parts[count++] = (struct iovec){ header, sizeof(header) };
    if (frame.message.size)
        parts[count++] = (struct iovec){ (void *)frame.message.data, frame.message.size };
    for (size_t i = 0; i < data_count; i++) {
        if (data[i].size)
            parts[count++] = (struct iovec){ (void *)data[i].data, data[i].size };
        frame.data.size += data[i].size;
    }
    parts[count++] = (struct iovec){ trailer, sizeof(trailer) };
    frame_write_header(&frame, header);
    frame_write_trailer(&frame, trailer);

    /* The room is taken first: a frame can be lost whole, but never in part. */
    if (!buffer_reserve(&uplink.out, sizeof(header) + frame.message.size + frame.data.size + sizeof(trailer)))
        return;
    if (!uplink.out.size && frame.data.size > GATHER_MAX_BYTES)
        send_directly(parts, count);
    for (size_t i = 0; i < count; i++)
        if (parts[i].iov_len)
            (void)buffer_append(&uplink.out, parts[i].iov_base, parts[i].iov_len);
    flush();
    update_events();
}

void uplink_reply(uint64_t link, uint64_t call, struct span message, const struct span *data, size_t data_count)
{
    if (link != uplink.link)
        return;
    send_frame((struct frame){ .type = FRAME_REPLY, .link = link, .call = call, .message = message }, data, data_count);
}

static void start_link(uint64_t link)
{
    if (link != uplink.link) {
        uplink.link = link;
        buffer_consume(&uplink.out, uplink.out.size);
        uplink_note_break();
    }
    send_frame((struct frame){ .type = FRAME_SYNC, .link = link, .call = GUEST_PROTOCOL_VERSION }, NULL, 0);
}

static void take_frames(void)
{
    struct reader in = reader_of(uplink.in.data, uplink.in.size);
    struct frame frame;
    while (frame_read(&in, uplink.link, &frame) == 0) {
        if (frame.type == FRAME_SYNC)
            start_link(frame.link);
        else if (frame.type == FRAME_CALL)
            uplink.on_call(&frame);
    }
    buffer_consume(&uplink.in, uplink.in.size - in.left);
}

static void hang_up(void)
{
    uplink.is_up = false;
    /* A serial port keeps its link: news of a past hang-up can arrive after the data of the next connection. */
    if (uplink.listener.fd < 0)
        return;
    watcher_close(&uplink.peer);
    uplink.link = 0;
    buffer_consume(&uplink.in, uplink.in.size);
    buffer_consume(&uplink.out, uplink.out.size);
}

/* Reads to the end of a frame, but no more than the largest, so that an upload cannot starve the loop. */
static void receive(void)
{
    size_t total = 0;
    do {
        uint8_t *room = buffer_reserve(&uplink.in, READ_BYTES);
        if (!room)
            return;
        ssize_t size = read(uplink.peer.fd, room, READ_BYTES);
        if (size < 0 && errno == EAGAIN)
            return;
        if (size <= 0) {
            hang_up();
            return;
        }
        if (!uplink.is_up)
            uplink_note_break();
        uplink.is_up = true;
        buffer_commit(&uplink.in, (size_t)size);
        total += (size_t)size;
        take_frames();
    } while (uplink.in.size && total < FRAME_MAX_BYTES);
}

static void on_peer(struct watcher *watcher, uint32_t events)
{
    (void)watcher;
    if (events & EPOLLOUT)
        flush();
    if (events & ~(uint32_t)EPOLLOUT)
        receive();
    update_events();
}

static void on_listener(struct watcher *watcher, uint32_t events)
{
    (void)events;
    int fd = accept4(watcher->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;
    if (!vsock_peer_is_host(fd)) {
        close(fd);
        return;
    }
    hang_up();
    uplink.peer.fd = fd;
    update_events();
}

int uplink_open(uplink_call_fn *on_call, struct error *err)
{
    uplink.on_call = on_call;
    uplink.listener = (struct watcher){ .fd = -1, .ready = on_listener };
    uplink.peer = (struct watcher){ .fd = -1, .ready = on_peer };

    bool is_serial = serial_port_exists();
    struct watcher *watcher = is_serial ? &uplink.peer : &uplink.listener;
    int r = is_serial ? serial_port_open(&watcher->fd, err) : vsock_listen(&watcher->fd, err);
    if (r < 0)
        return r;
    r = watcher_set(watcher, EPOLLIN);
    return r < 0 ? error_errno(err, r, "cannot watch the channel") : 0;
}

uint64_t uplink_steady_ms(void)
{
    return uplink.is_up ? clock_monotonic_ms() - uplink.up_since_ms : 0;
}

void uplink_note_break(void)
{
    uplink.up_since_ms = clock_monotonic_ms();
}
