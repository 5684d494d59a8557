#include "services/api/core/window.h"

#include "lib/guest_link.h"
#include "services/api/core/ticket.h"

#include <assert.h>

static int send_call(struct window *window, struct window_call *call, struct error *err)
{
    Guest__FileRead read = GUEST__FILE_READ__INIT;
    Guest__FileWrite write = GUEST__FILE_WRITE__INIT;
    Guest__Request request = GUEST__REQUEST__INIT;

    read.handle = write.handle = window->handle;
    read.offset = write.offset = call->offset;
    read.max_bytes = call->read_bytes;
    if (call->read_bytes > 0) {
        request.call_case = GUEST__REQUEST__CALL_FILE_READ;
        request.file_read = &read;
    } else {
        request.call_case = GUEST__REQUEST__CALL_FILE_WRITE;
        request.file_write = &write;
    }

    guest_pending_freep(&call->pending);
    return guest_pending_start(&window->guest, &request, (struct span){ call->data.data, call->data.size },
                               deadline_in(GUEST_CALL_MS), &call->pending, err);
}

/* Each chunk is in its call and on the bus. */
int window_hold(struct window *window, struct error *err)
{
    return ticket_hold(&window->held_bytes, GUEST_CHUNK_BYTES * 2 * WINDOW_CALLS, err);
}

struct window_call *window_next(struct window *window)
{
    assert(window->count < WINDOW_CALLS);
    return &window->calls[(window->first + window->count) % WINDOW_CALLS];
}

int window_start(struct window *window, struct error *err)
{
    int r = send_call(window, window_next(window), err);
    if (r < 0)
        return r;
    window->count++;
    return 0;
}

int window_finish(struct window *window, struct guest_answer *out, struct error *err)
{
    assert(window->count > 0);
    struct window_call *call = &window->calls[window->first];

    int r = guest_pending_wait(call->pending, out, err);
    /* Its time may have gone to a slow client, or to a pause, which the repeat ends. */
    if (r == -ETIMEDOUT) {
        r = send_call(window, call, err);
        if (r >= 0)
            r = guest_pending_wait(call->pending, out, err);
    }
    if (r == -ESRCH)
        return error_refuse(err, ERROR_CONFLICT,
                            "the sandbox no longer has the file open: it was restarted, or the transfer stood still");
    if (r < 0)
        return r;

    guest_pending_freep(&call->pending);
    buffer_consume(&call->data, call->data.size);
    window->first = (window->first + 1) % WINDOW_CALLS;
    window->count--;
    return 0;
}

void window_close(struct window *window)
{
    for (size_t i = 0; i < WINDOW_CALLS; i++) {
        guest_pending_freep(&window->calls[i].pending);
        buffer_clear(&window->calls[i].data);
    }
    (void)ticket_hold(&window->held_bytes, 0, NULL);
    if (window->handle == 0)
        return;

    Guest__FileClose close = GUEST__FILE_CLOSE__INIT;
    close.handle = window->handle;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_FILE_CLOSE;
    request.file_close = &close;
    guest_tell(&window->guest, &request);
}
