/* The control process: unprivileged, on the bus, with one event loop. It resolves, dials and leases for the proxies,
 * and checks each of their calls against the policy, so that a proxy taken over by its guest gains nothing more. */
#pragma once

#include "lib/egress/reach.h"
#include "lib/service.h"
#include "services/gateway/order.h"
#include "services/gateway/packet.h"
#include "services/gateway/settings.h"

#include <event2/event.h>

struct control {
    struct service *service;
    const struct gateway_settings *settings;
    struct ranges opened, fleet;
    struct upstream_proxy upstream_proxy;
    struct event_base *events;
    struct resolver *resolver;
    int orders_fd;
    int anchors_fd;
    uint64_t last_serial;     /* Numbers attachments and proxies, so that a late answer finds no successor. */
    uint64_t tenure;          /* The serial of this unbroken run of the host's lease, or 0 while it is not held. */
    struct workqueue *checks; /* Of ownership, which wait for the bus. */
    struct station *stations[SLOTS_MAX];
    uint64_t changed_at[SLOTS_MAX]; /* The serial of the slot's last `attach` or `detach`. */
};

/* Returns when the service is told to stop. The process is killed when `root`, its parent, ends. */
int control_run(struct service *service, const struct gateway_settings *settings, pid_t root, int orders_fd,
                struct error *err);

/* Waits for root, which is quick. Returns the answer or a negative errno. `fds` may be NULL. */
int64_t control_order(struct control *control, enum order_type type, uint32_t slot, struct fd_list *fds);

static inline struct timeval timeval_of_ms(unsigned ms)
{
    return (struct timeval){ ms / 1000, (suseconds_t)(ms % 1000) * 1000 };
}

static inline void event_freep(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}
