#include "services/vmm-worker/lifecycle/janitor.h"

#include "lib/bucket.h"
#include "lib/log.h"
#include "lib/workqueue.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/db/connections.h"
#include "services/vmm-worker/db/history.h"
#include "services/vmm-worker/db/sessions.h"
#include "services/vmm-worker/lifecycle/alarm.h"

#include <stdlib.h>
#include <sys/param.h>

struct janitor {
    struct worker *worker;
    struct alarm alarm;
    uint64_t slack_ms; /* It comes this late, so that one round takes many rows. */
};

static int prune(struct janitor *janitor, struct error *err)
{
    struct worker *worker = janitor->worker;
    uint64_t history_ms = worker->settings->history_ms;
    uint64_t now_ms = clock_unix_ms();
    uint64_t oldest_ms = 0;
    uint64_t expiry_ms = 0;
    uint64_t audit_expiry_ms = 0;
    int r = db_prune_history(worker->db, now_ms - MIN(history_ms, now_ms), &oldest_ms, err);
    if (r >= 0)
        r = db_prune_sessions(worker->db, &expiry_ms, err);
    if (r >= 0)
        r = audit_prune(worker->audit, &audit_expiry_ms, err);
    uint64_t retention_ms = worker->settings->audit_retention_ms;
    uint64_t first_connection_ms = 0;
    if (r >= 0)
        r = db_prune_connections(worker->db, now_ms - MIN(retention_ms, now_ms), &first_connection_ms, err);
    if (r < 0)
        return r;
    if (first_connection_ms)
        janitor_expect(janitor, first_connection_ms + retention_ms);
    if (oldest_ms)
        janitor_expect(janitor, oldest_ms + history_ms);
    if (expiry_ms)
        janitor_expect(janitor, expiry_ms);
    if (audit_expiry_ms)
        janitor_expect(janitor, audit_expiry_ms);

    r = bucket_compact(worker->bus, BUCKET_SANDBOXES, err);
    if (r >= 0)
        r = bucket_compact(worker->bus, BUCKET_OWNERS, err);
    return r < 0 ? r : bucket_compact(worker->bus, BUCKET_SNAPSHOTS, err);
}

static void do_round(void *janitor)
{
    struct error err = { 0 };
    if (prune(janitor, &err) < 0) {
        log_warn("cannot prune: %s", err.message);
        janitor_expect(janitor, clock_unix_ms());
    }
}

static void ring(void *context, const char *key)
{
    (void)key;
    struct janitor *janitor = context;
    if (workqueue_submit(janitor->worker->pool, do_round, janitor) < 0)
        janitor_expect(janitor, clock_unix_ms());
}

struct janitor *janitor_new(struct worker *worker)
{
    struct janitor *janitor = malloc(sizeof(*janitor));
    uint64_t shortest_ms = MIN(worker->settings->history_ms, worker->settings->session_life_ms);
    shortest_ms = MIN(shortest_ms, worker->settings->audit_retention_ms);
    if (janitor)
        *janitor =
            (struct janitor){ worker, { .ring = ring, .context = janitor }, .slack_ms = MAX(shortest_ms / 16, 100) };
    return janitor;
}

void janitor_expect(struct janitor *janitor, uint64_t unix_ms)
{
    alarms_set_unix(janitor->worker->alarms, &janitor->alarm, unix_ms + janitor->slack_ms);
}
