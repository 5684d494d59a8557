#include "services/gateway/proxy/ask.h"

#include <unistd.h>

/* Waking control for each request would cost a third as much as the request. */
#define EVENTS_GATHER_US 5000
#define EVENTS_GATHER_BYTES 16384

static void exit_on_failure(int r)
{
    if (r < 0)
        _exit(-r);
}

static void events_send(struct proxy *proxy)
{
    struct buffer *unsent = &proxy->unsent_events;
    if (unsent->size > 0)
        exit_on_failure(packet_send(proxy->control_fd, unsent->data, unsent->size, NULL, 0));
    buffer_clear(unsent);
}

static void on_gathered(evutil_socket_t fd, short what, void *proxy)
{
    (void)fd, (void)what;
    events_send(proxy);
}

void control_tell(struct proxy *proxy, const Proxy__ToControl *message)
{
    events_send(proxy);
    exit_on_failure(packet_send_message(proxy->control_fd, &message->base, NULL, 0));
}

/* Messages that are packed one after another read as one, with all their events. */
void control_record(struct proxy *proxy, Bus__AuditEvent *event)
{
    static const struct timeval wait = { .tv_usec = EVENTS_GATHER_US };
    struct buffer *unsent = &proxy->unsent_events;
    if (unsent->size == 0 && event_base_once(proxy->events, -1, EV_TIMEOUT, on_gathered, proxy, &wait) < 0)
        _exit(ENOMEM);

    Proxy__ToControl message = PROXY__TO_CONTROL__INIT;
    message.n_events = 1;
    message.events = &event;
    uint8_t *room = buffer_reserve(unsent, proxy__to_control__get_packed_size(&message));
    if (!room)
        _exit(ENOMEM);
    buffer_commit(unsent, proxy__to_control__pack(&message, room));
    if (unsent->size >= EVENTS_GATHER_BYTES)
        events_send(proxy);
}

void ask_start(struct proxy *proxy, struct ask *ask, Proxy__ToControl *message)
{
    ask_cancel(ask);
    ask->call = message->call = ++proxy->last_call;
    LIST_INSERT_HEAD(&proxy->asks, ask, entry);
    control_tell(proxy, message);
}

void ask_cancel(struct ask *ask)
{
    if (ask->call != 0)
        LIST_REMOVE(ask, entry);
    ask->call = 0;
}

void ask_answer(struct proxy *proxy, uint64_t call, const Proxy__Answer *answer, struct fd_list *fds)
{
    struct ask *ask;
    LIST_FOREACH (ask, &proxy->asks, entry) {
        if (ask->call == call) {
            ask_cancel(ask);
            ask->done(ask->context, answer, fds);
            return;
        }
    }
}
