#include "services/gateway/proxy/ask.h"

#include <unistd.h>

void control_tell(struct proxy *proxy, const Proxy__ToControl *message)
{
    int r = packet_send_message(proxy->control_fd, &message->base, NULL, 0);
    if (r < 0)
        _exit(-r);
}

void control_record(struct proxy *proxy, Bus__AuditEvent *event)
{
    Proxy__ToControl message = PROXY__TO_CONTROL__INIT;
    message.what_case = PROXY__TO_CONTROL__WHAT_EVENT;
    message.event = event;
    control_tell(proxy, &message);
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
