#include "services/vmm-worker/move/sweep.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workqueue.h"
#include "services/vmm-worker/db/bundles.h"
#include "services/vmm-worker/lifecycle/alarm.h"
#include "services/vmm-worker/publish/outbox.h"

#include <string.h>

#define PUBLISH_WAIT_MS 5000
#define DROP_TIMEOUT_MS 60000
#define RETRY_MS 30000

struct sweep {
    struct worker *worker;
    struct workqueue *thread;
    struct alarm alarm;
};

/* KV decides, since that is where another host would look. Returns 1 if the bundle must wait. */
static int sweep_one(struct worker *worker, const struct spent_bundle *bundle, struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = bucket_get(worker->bus, BUCKET_SANDBOXES, bundle->sandbox_id.text, &bus__sandbox__descriptor, &record, NULL,
                       err);
    if (r < 0 && r != -ENOENT)
        return r;
    const Bus__Upload *upload = record ? record->upload : NULL;
    bool is_named = upload && (strcmp(upload->volumes, bundle->name) == 0 || strcmp(upload->rows, bundle->name) == 0);
    if (is_named && strcmp(record->host, worker->host_name) == 0)
        return 1;
    /* One that another host's record names is now that host's to drop. */
    r = is_named ? 0 : blob_drop(worker->blobs, bundle->name, deadline_in(DROP_TIMEOUT_MS), err);
    return r < 0 ? r : db_forget_bundle(worker->db, bundle->name, err);
}

static void run_round(void *argument)
{
    struct sweep *sweep = argument;
    struct worker *worker = sweep->worker;
    struct error err = { 0 };
    bool has_rest = false;
    int r;
    for (struct spent_bundle bundle = { "" }; (r = db_next_spent_bundle(worker->db, &bundle, &err)) > 0;) {
        outbox_flush(worker->outbox, deadline_in(PUBLISH_WAIT_MS));
        if ((r = db_sync(worker->db, &err)) < 0 || (r = sweep_one(worker, &bundle, &err)) < 0)
            break;
        has_rest = has_rest || r > 0;
    }
    if (r < 0)
        log_warn("cannot drop old uploads, and will try again: %s", err.message);
    if (r < 0 || has_rest)
        alarms_set(worker->alarms, &sweep->alarm, deadline_in(RETRY_MS));
}

void sweep_kick(struct sweep *sweep)
{
    /* If this is refused, a round is waiting already. */
    workqueue_submit(sweep->thread, run_round, sweep);
}

static void ring(void *sweep, const char *key)
{
    (void)key;
    sweep_kick(sweep);
}

int sweep_new(struct worker *worker, struct sweep **out, struct error *err)
{
    int r = db_abandon_bundle(worker->db, NULL, err);
    if (r < 0)
        return r;
    CLEANUP(freep) struct sweep *sweep = malloc(sizeof(*sweep));
    struct workqueue *thread = sweep ? workqueue_new(1, 1) : NULL;
    if (!thread)
        return error_no_memory(err);
    *sweep = (struct sweep){ worker, thread, { .ring = ring, .context = sweep } };
    *out = TAKE(sweep);
    return 0;
}
