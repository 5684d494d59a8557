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

enum user { USER_NONE, USER_THIS_HOST, USER_OTHER_HOST };

static enum user user_named(const struct worker *worker, const char *host)
{
    return strcmp(host, worker->host_name) == 0 ? USER_THIS_HOST : USER_OTHER_HOST;
}

/* These two return whose record names the bundle, or a negative errno. */
static int find_sandbox_user(struct worker *worker, const struct spent_bundle *bundle, struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = bucket_get(worker->bus, BUCKET_SANDBOXES, bundle->sandbox_id.text, &bus__sandbox__descriptor, &record, NULL,
                       err);
    if (r < 0)
        return r == -ENOENT ? USER_NONE : r;
    const Bus__Upload *upload = record->upload;
    bool is_named = upload && (strcmp(upload->volumes, bundle->name) == 0 || strcmp(upload->rows, bundle->name) == 0);
    return is_named ? (int)user_named(worker, record->host) : USER_NONE;
}

static int find_snapshot_user(struct worker *worker, const struct spent_bundle *bundle, struct error *err)
{
    CLEANUP(message_freep) Bus__Snapshot *record = NULL;
    int r = bucket_get(worker->bus, BUCKET_SNAPSHOTS, bundle->sandbox_id.text, &bus__snapshot__descriptor, &record,
                       NULL, err);
    if (r < 0)
        return r == -ENOENT ? USER_NONE : r;
    return strcmp(record->bundle, bundle->name) == 0 ? (int)user_named(worker, record->host) : USER_NONE;
}

/* KV decides, since that is where another host would look. Returns 1 if the bundle must wait. */
static int sweep_one(struct worker *worker, const struct spent_bundle *bundle, struct error *err)
{
    bool is_snapshot = snapshot_id_parse(bundle->sandbox_id.text, &(struct snapshot_id){ "" }) == 0;
    int user = (is_snapshot ? find_snapshot_user : find_sandbox_user)(worker, bundle, err);
    if (user < 0 || user == USER_THIS_HOST)
        return user < 0 ? user : 1;
    /* One that another host's record names is now that host's to drop. */
    int r = user == USER_OTHER_HOST ? 0 : blob_drop(worker->blobs, bundle->name, deadline_in(DROP_TIMEOUT_MS), err);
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
