#include "services/gateway/control/control.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "proto/gateway.pb-c.h"
#include "proto/worker.pb-c.h"
#include "services/gateway/order.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define ORDER_MS 60000
#define SLOTS_MS 1000

struct control {
    pthread_mutex_t lock; /* One order at a time. */
    int orders_fd;
};

static int64_t order_give(struct control *control, enum order_type type, uint32_t slot)
{
    struct order order = { type, slot };
    struct order_result result;
    LOCK_SCOPE(&control->lock);
    if (send(control->orders_fd, &order, sizeof(order), 0) < 0 ||
        deadline_poll(deadline_in(ORDER_MS), control->orders_fd, POLLIN) < 0 ||
        recv(control->orders_fd, &result, sizeof(result), 0) != sizeof(result)) {
        /* A late answer would be taken for the next order's, so the only way on is to start again. */
        struct error err = { 0 };
        service_exit(error_set(&err, -EPIPE, "the root half does not answer"), &err);
    }
    return result.value;
}

static int slot_attach(struct control *control, uint32_t slot, struct error *err)
{
    int64_t value = order_give(control, ORDER_ATTACH, slot);
    return value < 0 ? error_errno(err, (int)value, "cannot write the nftables rules of slot %u", slot) : 0;
}

static int handle_attach(void *control, const struct bus_caller *caller, const void *request, struct error *err)
{
    int r = slot_attach(control, ((const Bus__SlotRequest *)request)->slot, err);
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}

static int handle_counters(void *control, const struct bus_caller *caller, const void *request, struct error *err)
{
    uint32_t slot = ((const Bus__SlotRequest *)request)->slot;
    int64_t value = order_give(control, ORDER_COUNT_DENIED, slot);
    if (value < 0)
        return error_errno(err, (int)value, "cannot read the counters of slot %u", slot);
    Bus__Counters counters = BUS__COUNTERS__INIT;
    counters.tcp_denied = (uint64_t)value;
    bus_reply(caller, &counters.base);
    return 0;
}

/* Brings living sandboxes' tables up to this release. If the worker is away they keep the ones they have. */
static void slots_reattach(struct control *control, const struct service *service)
{
    struct error err = { 0 };
    CLEANUP(bus_pending_freep) struct bus_pending *pending = NULL;
    CLEANUP(message_freep) Bus__Slots *slots = NULL;
    if (bus_send(service->bus, subject_of_worker(service->host_name, "slots").text, NULL, &pending, &err) < 0 ||
        deadline_poll(deadline_in(SLOTS_MS), bus_pending_fd(pending), POLLIN) < 0 ||
        bus_pending_take(pending, &bus__slots__descriptor, &slots, &err) < 0)
        return;
    for (size_t i = 0; i < slots->n_slots; i++) {
        /* A slot may go at any time. */
        int r = slot_attach(control, slots->slots[i], &err);
        if (r < 0 && r != -ENOENT)
            log_warn("%s", err.message);
    }
}

int control_run(struct service *service, pid_t root, int orders_fd, struct error *err)
{
    static const struct bus_method methods[] = {
        { "attach", &bus__slot_request__descriptor, handle_attach },
        { "counters", &bus__slot_request__descriptor, handle_counters },
    };
    static struct control control = { .lock = PTHREAD_MUTEX_INITIALIZER };
    control.orders_fd = orders_fd;

    /* In this order: a change of user clears the signal. */
    int r = service_drop_privileges(service, err);
    if (r == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != root))
        r = error_set(err, -ESRCH, "the root half has ended");
    if (r == 0)
        r = service_connect(service, err);
    if (r == 0)
        r = bus_serve(service->bus, subject_of_gateway(service->host_name, NULL).text, methods, ARRAY_SIZE(methods), 1,
                      &control, err);
    if (r < 0)
        return r;
    slots_reattach(&control, service);
    service_run(service);
    return 0;
}
