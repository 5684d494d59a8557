#include "services/gateway/control/control.h"

#include "lib/cleanup.h"
#include "lib/egress/members.h"
#include "lib/egress/resolver.h"
#include "lib/workqueue.h"
#include "services/gateway/control/anchors.h"
#include "services/gateway/control/host_lease.h"
#include "services/gateway/control/methods.h"

#include <event2/thread.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#define ORDER_MS 60000
#define CHECK_THREADS 8

int64_t control_order(struct control *control, enum order_type type, uint32_t slot, struct fd_list *fds)
{
    struct order order = { type, slot };
    struct order_result result;
    int r = packet_send(control->orders_fd, &order, sizeof(order), NULL, 0);
    if (r == 0)
        r = deadline_poll(deadline_in(ORDER_MS), control->orders_fd, POLLIN);
    if (r >= 0)
        r = packet_receive(control->orders_fd, &result, sizeof(result), fds);
    /* The answer came, but we have no room for its descriptors. */
    if (r == -EPROTO)
        return -EMFILE;
    if (r < 0) {
        /* A late answer would be taken for the next order's, so the only way on is to start again. */
        struct error err = { 0 };
        service_exit(error_errno(&err, r, "the root process does not answer"), &err);
    }
    return result.value;
}

static void *loop_run(void *events)
{
    struct error err = { 0 };
    event_base_loop(events, EVLOOP_NO_EXIT_ON_EMPTY);
    service_exit(error_set(&err, -EIO, "the event loop has failed"), &err);
}

static int loop_start(struct control *control, struct error *err)
{
    control->events = event_base_new();
    control->checks = workqueue_new(CHECK_THREADS, SLOTS_MAX);
    if (!control->events || !control->checks)
        return error_no_memory(err);
    int r = resolver_open(control->events, control->settings->egress.resolver, &control->resolver, err);
    if (r < 0)
        return r;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, loop_run, control->events);
    return failure ? error_errno(err, -failure, "cannot start a thread") : 0;
}

int control_run(struct service *service, const struct gateway_settings *settings, pid_t root, int orders_fd,
                struct error *err)
{
    static struct control control;
    control.service = service;
    control.settings = settings;
    control.orders_fd = orders_fd;

    int r = evthread_use_pthreads() < 0 ? error_no_memory(err) : 0;
    if (r == 0)
        r = ranges_parse(settings->egress.allow_private, &control.opened, err);
    if (r == 0)
        r = ranges_parse(settings->egress.fleet_addresses, &control.fleet, err);
    if (r == 0)
        r = upstream_proxy_parse(settings->egress.upstream_proxy, &control.upstream_proxy, err);
    /* Still as root, since the operator's file may be readable by no other. */
    if (r == 0)
        r = anchors_pack(settings->egress.upstream_ca, &control.anchors_fd, err);
    if (r == 0)
        r = service_confine(service, err);
    /* Only now: a change of user clears the signal. */
    if (r == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != root))
        r = error_set(err, -ESRCH, "the root process has ended");
    if (r == 0)
        r = service_connect(service, err);
    if (r == 0)
        r = members_follow(service, err);
    if (r == 0)
        r = loop_start(&control, err);
    if (r == 0 && service->lease_ms)
        r = host_lease_start(&control, err);
    if (r == 0)
        r = methods_serve(&control, err);
    if (r == 0)
        methods_flush_all(&control, service_run(service));
    return r;
}
