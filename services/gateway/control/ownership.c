#include "services/gateway/control/ownership.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/log.h"
#include "lib/workqueue.h"
#include "proto/scheduler.pb-c.h"

#include <string.h>

struct check {
    struct ticket ticket;
    void (*done)(struct station *station, bool is_ours);
    struct sandbox_id sandbox;
    uint64_t generation;
    uint64_t tenure;
    bool is_ours;
};

static void on_checked(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    CLEANUP(freep) struct check *check = argument;
    struct station *station = ticket_redeem(check->ticket);
    if (station)
        check->done(station, check->is_ours && check->tenure == station->control->tenure);
}

static int owner_rewrite(const struct check *check, struct error *err)
{
    const struct service *service = check->ticket.control->service;
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    uint64_t revision = 0;
    int r =
        bucket_get(service->bus, BUCKET_OWNERS, check->sandbox.text, &bus__owner__descriptor, &owner, &revision, err);
    if (r < 0)
        return r;
    if (strcmp(owner->host, service->host_name) != 0 || owner->generation != check->generation)
        return error_refuse(err, ERROR_MOVED, "it has moved");
    return bucket_swap(service->bus, BUCKET_OWNERS, check->sandbox.text, &owner->base, revision, err);
}

static void check_run(void *argument)
{
    struct check *check = argument;
    struct error err = { 0 };
    check->is_ours = owner_rewrite(check, &err) == 0;
    if (!check->is_ours)
        log_debug("no egress for %s: %s", check->sandbox.text, err.message);
    if (event_base_once(check->ticket.control->events, -1, EV_TIMEOUT, on_checked, check, NULL) < 0)
        service_exit(error_no_memory(&err), &err);
}

void ownership_confirm(struct station *station, void (*done)(struct station *station, bool is_ours))
{
    struct control *control = station->control;
    if (!control->service->lease_ms) {
        done(station, true);
        return;
    }
    struct check *check = control->tenure ? malloc(sizeof(*check)) : NULL;
    if (check) {
        *check = (struct check){ ticket_of(station), done, .generation = station->binding->generation,
                                 .tenure = control->tenure };
        if (sandbox_id_parse(station->binding->sandbox_id, &check->sandbox) == 0 &&
            workqueue_submit(control->checks, check_run, check) == 0)
            return;
    }
    free(check);
    done(station, false);
}
