#include "services/gateway/control/host_lease.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/random.h"
#include "proto/scheduler.pb-c.h"
#include "services/gateway/control/errand.h"
#include "services/gateway/control/station.h"

#include <signal.h>
#include <sys/timerfd.h>

#define RENEWALS_IN_TERM 4
#define RETRY_MS 250

/* It goes on while the machine sleeps, as the scheduler's clock does. */
#define LEASE_CLOCK CLOCK_BOOTTIME

static struct metric held = { "berth_host_lease_held", METRIC_GAUGE,
                              "Without it the host's sandboxes have no network." };
static struct metric renewals = { "berth_host_lease_renewal_seconds", METRIC_HISTOGRAM,
                                  "How long each heartbeat took." };

/* A thread renews it, since the bus may keep a call waiting. All else happens on the loop. */
struct host_lease {
    struct control *control;
    int lapse_fd;
    struct event *lapse;
    timer_t watchdog; /* Kills this process, and so every proxy, if the loop is too stuck to stop them. */
    bool owes_rejoin, is_rejoining;
};

struct renewal {
    struct host_lease *lease;
    uint64_t sent_at_ms;
    bool was_revoked;
};

static uint64_t lease_clock_ms(void)
{
    struct timespec now;
    clock_gettime(LEASE_CLOCK, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* 0 stops a timer. */
static struct itimerspec timer_at(uint64_t ms)
{
    return (struct itimerspec){ .it_value = { (time_t)(ms / 1000), (long)(ms % 1000) * 1000000 } };
}

static void timers_set(struct host_lease *lease, uint64_t lapse_at_ms, uint64_t kill_at_ms)
{
    struct itimerspec lapse = timer_at(lapse_at_ms);
    struct itimerspec kill = timer_at(kill_at_ms);
    if (timerfd_settime(lease->lapse_fd, TFD_TIMER_ABSTIME, &lapse, NULL) < 0 ||
        timer_settime(lease->watchdog, TIMER_ABSTIME, &kill, NULL) < 0) {
        struct error err = { 0 };
        service_exit(error_errno(&err, -errno, "cannot time the host's lease"), &err);
    }
}

static void egress_close(struct host_lease *lease, const char *why)
{
    if (lease->control->tenure)
        log_warn("the host's lease %s: closing all egress", why);
    lease->control->tenure = 0;
    metric_set(&held, NULL, NULL, 0);
    for (uint32_t slot = 0; slot < SLOTS_MAX; slot++)
        station_cut_off(lease->control->stations[slot]);
    timers_set(lease, 0, 0);
}

static void on_lapse(evutil_socket_t fd, short what, void *lease)
{
    (void)what;
    uint64_t count;
    /* There is nothing to read if a renewal came first in this turn of the loop. */
    if (read(fd, &count, sizeof(count)) > 0)
        egress_close(lease, "has lapsed");
}

static void on_rejoined(void *context, const void *reply, const struct error *failure)
{
    (void)reply;
    struct host_lease *lease = context;
    lease->is_rejoining = false;
    lease->owes_rejoin |= failure != NULL;
}

/* The worker may not have noticed the gap, in which its sandboxes may have been given away. */
static void worker_rejoin(struct host_lease *lease)
{
    lease->owes_rejoin = false;
    lease->is_rejoining = true;
    struct subject subject = subject_of_worker(lease->control->service->host_name, "rejoin");
    errand_run(lease->control, &(struct errand){ subject.text, NULL, &bus__empty__descriptor, 0, on_rejoined, lease });
}

static void on_renewal(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    CLEANUP(freep) struct renewal *renewal = argument;
    struct host_lease *lease = renewal->lease;
    struct control *control = lease->control;
    uint64_t term_ms = control->service->lease_ms;
    uint64_t lapse_at_ms = renewal->sent_at_ms + term_ms;
    if (renewal->was_revoked)
        egress_close(lease, "was revoked");
    if (lease_clock_ms() >= lapse_at_ms)
        return;

    timers_set(lease, lapse_at_ms, lapse_at_ms + term_ms / 2);
    if (!control->tenure) {
        log_info("the host holds its lease");
        metric_set(&held, NULL, NULL, 1);
        control->tenure = ++control->last_serial;
        lease->owes_rejoin = true;
    }
    if (lease->owes_rejoin && !lease->is_rejoining)
        worker_rejoin(lease);
}

static int renew(struct host_lease *lease, struct error *err)
{
    const struct service *service = lease->control->service;
    CLEANUP(message_freep) Bus__HostLease *last = NULL;
    uint64_t revision = 0;
    int r = bucket_get(service->bus, BUCKET_LEASES, service->host_name, &bus__host_lease__descriptor, &last, &revision,
                       err);
    if (r < 0 && r != -ENOENT)
        return r;
    CLEANUP(freep) struct renewal *renewal = malloc(sizeof(*renewal));
    if (!renewal)
        return error_no_memory(err);
    *renewal = (struct renewal){ lease, lease_clock_ms(), !last || last->is_revoked };

    Bus__HostLease next = BUS__HOST_LEASE__INIT;
    next.format = RECORD_FORMAT;
    next.term_ms = service->lease_ms;
    random_fill(&next.serial, sizeof(next.serial));
    r = bucket_swap(service->bus, BUCKET_LEASES, service->host_name, &next.base, revision, err);
    if (r < 0)
        return r;
    if (event_base_once(lease->control->events, -1, EV_TIMEOUT, on_renewal, renewal, NULL) < 0)
        return error_no_memory(err);
    renewal = NULL;
    return 0;
}

static void *keep_renewing(void *argument)
{
    struct host_lease *lease = argument;
    for (bool has_failed = false;;) {
        struct deadline next = deadline_in(lease->control->service->lease_ms / RENEWALS_IN_TERM);
        struct error err = { 0 };
        uint64_t began_us = clock_monotonic_us();
        int r = renew(lease, &err);
        metric_observe(&renewals, NULL, NULL, (double)(clock_monotonic_us() - began_us) / 1e6);
        if (r < 0 && !has_failed)
            log_warn("cannot renew the host's lease, and will keep trying: %s", err.message);
        has_failed = r < 0;
        deadline_sleep(has_failed ? deadline_in(RETRY_MS) : next);
    }
    return NULL;
}

int host_lease_start(struct control *control, struct error *err)
{
    static struct host_lease lease;
    lease.control = control;
    metric_set(&held, NULL, NULL, 0);
    lease.lapse_fd = timerfd_create(LEASE_CLOCK, TFD_CLOEXEC | TFD_NONBLOCK);
    struct sigevent death = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
    if (lease.lapse_fd < 0 || timer_create(LEASE_CLOCK, &death, &lease.watchdog) < 0)
        return error_errno(err, -errno, "cannot make the timers of the host's lease");
    lease.lapse = event_new(control->events, lease.lapse_fd, EV_READ | EV_PERSIST, on_lapse, &lease);
    if (!lease.lapse || event_add(lease.lapse, NULL) < 0)
        return error_no_memory(err);

    pthread_t thread;
    int failure = pthread_create(&thread, NULL, keep_renewing, &lease);
    return failure ? error_errno(err, -failure, "cannot start a thread") : 0;
}
