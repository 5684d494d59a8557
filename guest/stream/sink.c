#include "guest/stream/sink.h"

#include "guest/core/loop.h"
#include "lib/cleanup.h"

static void sink_free(struct watcher *sink)
{
    watcher_close(sink);
    free(sink);
}

static void on_bytes(struct watcher *sink, uint32_t events)
{
    (void)events;
    static char dropped[64 * 1024];
    ssize_t size = read(sink->fd, dropped, sizeof(dropped));
    if (size == 0 || (size < 0 && errno != EAGAIN))
        sink_free(sink);
}

void sink_adopt(int fd)
{
    struct watcher *sink = malloc(sizeof(*sink));
    if (!sink) {
        close(fd);
        return;
    }
    *sink = (struct watcher){ .fd = fd, .ready = on_bytes };
    if (watcher_set(sink, EPOLLIN) < 0)
        sink_free(sink);
}
