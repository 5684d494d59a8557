/* The proxy's calls to control, which answers each one, in time. */
#pragma once

#include "services/gateway/packet.h"
#include "services/gateway/proxy/proxy.h"

struct ask {
    LIST_ENTRY(ask) entry;
    uint64_t call; /* 0 while it is not under way. */
    void (*done)(void *context, const Proxy__Answer *answer, struct fd_list *fds);
    void *context;
};

/* `done` and `context` are set. */
void ask_start(struct proxy *proxy, struct ask *ask, Proxy__ToControl *message);
void ask_cancel(struct ask *ask);
void ask_answer(struct proxy *proxy, uint64_t call, const Proxy__Answer *answer, struct fd_list *fds);

/* These wait while control is behind, which slows a flood. The process ends if control has gone. */
void control_tell(struct proxy *proxy, const Proxy__ToControl *message);
void control_record(struct proxy *proxy, Bus__AuditEvent *event);
