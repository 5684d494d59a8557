#include "services/scheduler/fleet.h"

#include "lib/cleanup.h"
#include "lib/log.h"

#include <string.h>

static void fleet_reset(void *context)
{
    struct fleet *fleet = context;
    LOCK_SCOPE(&fleet->lock);
    while (fleet->host_count > 0)
        message_free(fleet->hosts[--fleet->host_count]);
}

static void host_forget(struct fleet *fleet, const char *name)
{
    for (size_t i = 0; i < fleet->host_count; i++) {
        if (strcmp(fleet->hosts[i]->name, name) == 0) {
            message_free(fleet->hosts[i]);
            fleet->hosts[i] = fleet->hosts[--fleet->host_count];
            return;
        }
    }
}

static bool host_remember(struct fleet *fleet, const Bus__Host *host)
{
    Bus__Host **hosts = reallocarray(fleet->hosts, fleet->host_count + 1, sizeof(Bus__Host *));
    if (!hosts)
        return false;
    fleet->hosts = hosts;
    hosts[fleet->host_count] = message_copy(&host->base);
    if (!hosts[fleet->host_count])
        return false;
    fleet->host_count++;
    return true;
}

static void fleet_change(void *context, const char *key, const void *value)
{
    struct fleet *fleet = context;
    const Bus__Host *host = value;
    LOCK_SCOPE(&fleet->lock);
    host_forget(fleet, key);
    if (host && !(name_is_valid(key) && strcmp(host->name, key) == 0 && host_remember(fleet, host)))
        log_error("cannot keep the report of host %s", key);
    pthread_cond_broadcast(&fleet->changed);
}

int fleet_start(struct fleet *fleet, struct bus *bus, struct error *err)
{
    static const struct bucket_mirror mirror = { &bus__host__descriptor, fleet_reset, fleet_change };
    *fleet = (struct fleet){ .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
    return bucket_watch_start(bus, BUCKET_HOSTS, &mirror, fleet, &fleet->watch, err);
}

static int place_by(struct fleet *fleet, const Bus__CreateRequest *request, struct deadline deadline,
                    struct placement *out, struct error *err)
{
    LOCK_SCOPE(&fleet->lock);
    for (;;) {
        int r = placement_choose(fleet->hosts, fleet->host_count, request, out, err);
        if (r == 0 || err->kind != ERROR_UNAVAILABLE || deadline_cond_wait(deadline, &fleet->changed, &fleet->lock) < 0)
            return r;
    }
}

int fleet_place(struct fleet *fleet, const Bus__CreateRequest *request, struct placement *out, struct error *err)
{
    if (place_by(fleet, request, deadline_in(0), out, err) == 0)
        return 0;
    struct deadline deadline = deadline_in(BUS_ABSENCE_MS);
    int r = bucket_watch_catch_up(fleet->watch, deadline, err);
    return r < 0 ? r : place_by(fleet, request, deadline, out, err);
}
