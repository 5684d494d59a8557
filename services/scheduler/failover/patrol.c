#include "services/scheduler/failover/patrol.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/scheduler/failover/leases.h"
#include "services/scheduler/failover/owners.h"
#include "services/scheduler/failover/witness.h"

#define ROUNDS_IN_TERM 4
#define HOST_THREADS 32

struct patrol {
    struct failover *failover;
    struct chores *hosts;
    pthread_mutex_t lock;
    struct witness witness;
};

static void leases_reset(void *context)
{
    struct patrol *patrol = context;
    LOCK_SCOPE(&patrol->lock);
    witness_clear(&patrol->witness);
}

static void lease_change(void *context, const char *host, const void *lease)
{
    struct patrol *patrol = context;
    LOCK_SCOPE(&patrol->lock);
    if (witness_note(&patrol->witness, host, lease, clock_monotonic_ms()) < 0)
        log_error("cannot follow the lease of host %s", host);
}

static void moves_add(struct failover *failover, const struct buffer *ids)
{
    const struct sandbox_id *id = (const void *)ids->data;
    for (size_t i = 0; i < ids->size / sizeof(*id); i++)
        chores_add(failover->moves, id[i].text);
}

static bool host_is_overdue(struct patrol *patrol, const char *host, uint64_t *serial)
{
    LOCK_SCOPE(&patrol->lock);
    const struct sighting *sighting = witness_find(&patrol->witness, host);
    *serial = sighting ? sighting->serial : 0;
    return sighting && witness_finds_overdue(&patrol->witness, sighting);
}

static int host_recover(struct patrol *patrol, const char *host, struct error *err)
{
    struct failover *failover = patrol->failover;
    uint64_t serial;
    if (host_is_overdue(patrol, host, &serial)) {
        /* If only its gateway is down, a recovery would throw away work that is safe where it is. */
        struct deadline patience = deadline_in(failover->lease_ms / ROUNDS_IN_TERM);
        if (bus_call(failover->bus, subject_of_worker(host, "ping").text, NULL, NULL, NULL, patience, err) == 0) {
            log_warn("host %s has no gateway that renews its lease, so its sandboxes have no network", host);
            return 0;
        }
        /* Nor does a ping that this scheduler could not send prove anything. */
        if (!bus_is_connected(failover->bus) || !host_is_overdue(patrol, host, &serial))
            return 0;
        int r = lease_revoke(failover->bus, host, serial, err);
        if (r < 0)
            return r;
        log_warn("host %s is lost: its lease is revoked", host);
    }

    CLEANUP(buffer_clear) struct buffer ids = { 0 };
    int r = lease_report_loss(failover->bus, host, err);
    if (r == 0)
        r = owners_find_on_host(failover->owners, host, &ids, err);
    moves_add(failover, &ids);
    return r;
}

static void host_visit(void *patrol, const char *host)
{
    struct error err = { 0 };
    int r = host_recover(patrol, host, &err);
    if (r < 0 && r != -EEXIST)
        log_warn("cannot look after host %s: %s", host, err.message);
}

static void hosts_add(struct patrol *patrol, bool with_lost)
{
    LOCK_SCOPE(&patrol->lock);
    for (size_t i = 0; i < patrol->witness.count; i++) {
        const struct sighting *sighting = &patrol->witness.sightings[i];
        if ((with_lost && sighting->is_revoked) || witness_finds_overdue(&patrol->witness, sighting))
            chores_add(patrol->hosts, sighting->host);
    }
}

static void *patrol_run(void *argument)
{
    struct patrol *patrol = argument;
    struct failover *failover = patrol->failover;
    for (unsigned round = 0;; round++) {
        deadline_sleep(deadline_in(failover->lease_ms / ROUNDS_IN_TERM));
        /* What has failed already is tried again only once in a term. */
        bool retries = round % ROUNDS_IN_TERM == 0;
        hosts_add(patrol, retries);

        struct error err = { 0 };
        CLEANUP(buffer_clear) struct buffer ids = { 0 };
        if (owners_find_moving(failover->owners, retries, &ids, &err) < 0)
            log_error("cannot list the moves: %s", err.message);
        moves_add(failover, &ids);
    }
    return NULL;
}

int patrol_start(struct failover *failover, struct error *err)
{
    static const struct bucket_mirror mirror = { &bus__host_lease__descriptor, leases_reset, lease_change };
    static struct patrol patrol = { .lock = PTHREAD_MUTEX_INITIALIZER };
    patrol.failover = failover;
    patrol.hosts = chores_new(HOST_THREADS, host_visit, &patrol);
    if (!patrol.hosts)
        return error_no_memory(err);
    struct bucket_watch *watch;
    int r = bucket_watch_start(failover->bus, BUCKET_LEASES, &mirror, &patrol, &watch, err);
    if (r < 0)
        return r;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, patrol_run, &patrol);
    return failure ? error_errno(err, -failure, "cannot start a thread") : 0;
}
