#include "services/vmm-worker/audit/audit.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workqueue.h"
#include "services/vmm-worker/audit/key.h"
#include "services/vmm-worker/audit/ledger.h"
#include "services/vmm-worker/lifecycle/janitor.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/publish/polls.h"

#include <sys/param.h>
#include <sys/queue.h>

#define QUEUED_MAX 4096
#define RETRY_MS 1000

struct queued {
    STAILQ_ENTRY(queued) link;
    struct sandbox_id id;
    json_t *records;
};

struct audit {
    struct worker *worker;
    struct ledger ledger;
    struct workqueue *writer;

    pthread_mutex_t drain_lock; /* Keeps the order, and holds a reader until what was taken is committed. */
    pthread_mutex_t queue_lock;
    STAILQ_HEAD(, queued) queue;
    size_t queued_count;
};

int audit_start(struct worker *worker, struct audit **out, struct error *err)
{
    CLEANUP(audit_key_freep) EVP_PKEY *key = NULL;
    int r = audit_key_open(worker->settings->state_dir, &key, err);
    if (r < 0)
        return r;
    CLEANUP(freep) struct audit *audit = malloc(sizeof(*audit));
    struct workqueue *writer = audit ? workqueue_new(1, 1) : NULL;
    if (!writer)
        return error_no_memory(err);
    *audit = (struct audit){ worker,
                             { worker->db, TAKE(key), worker->settings->audit_records },
                             writer,
                             PTHREAD_MUTEX_INITIALIZER,
                             PTHREAD_MUTEX_INITIALIZER };
    STAILQ_INIT(&audit->queue);
    /* The key has given its public half before, for its file. */
    (void)audit_public_key(audit->ledger.key, audit->ledger.public_key);
    *out = TAKE(audit);
    return 0;
}

const char *audit_get_public_key(const struct audit *audit)
{
    return audit->ledger.public_key;
}

int audit_take_over_seal(struct audit *audit, struct sandbox_id id, const char *seal, const char *public_key,
                         char **out, struct error *err)
{
    return ledger_take_over(&audit->ledger, id.text, seal, public_key, out, err);
}

static int commit(struct audit *audit, struct sandbox_id id, json_t *records, const char *once, struct error *err)
{
    struct worker *worker = audit->worker;
    int r = ledger_append(&audit->ledger, id.text, records, once, err);
    if (r < 0)
        return r;
    polls_notify(worker->polls, id);
    janitor_expect(worker->janitor, clock_unix_ms() + worker->settings->audit_retention_ms);
    return 0;
}

static struct queued *first_queued(struct audit *audit)
{
    LOCK_SCOPE(&audit->queue_lock);
    return STAILQ_FIRST(&audit->queue);
}

static void drop_first(struct audit *audit)
{
    LOCK_SCOPE(&audit->queue_lock);
    struct queued *first = STAILQ_FIRST(&audit->queue);
    STAILQ_REMOVE_HEAD(&audit->queue, link);
    audit->queued_count--;
    json_decref(first->records);
    free(first);
}

/* Stops at a record for which the disk has no room, and keeps it. */
static int drain(struct audit *audit, struct error *err)
{
    LOCK_SCOPE(&audit->drain_lock);
    for (struct queued *first; (first = first_queued(audit)); drop_first(audit)) {
        const char *stream = json_string_value(json_object_get(json_array_get(first->records, 0), "process_id"));
        struct error failure = { 0 };
        int r = commit(audit, first->id, first->records, stream, &failure);
        if (r == -ENOSPC) {
            *err = failure;
            return r;
        }
        if (r < 0)
            log_error("%s: cannot write an audit record: %s", first->id.text, failure.message);
    }
    return 0;
}

void audit_drain(struct audit *audit)
{
    (void)drain(audit, &(struct error){ 0 });
}

static void drain_and_sync(void *argument)
{
    struct audit *audit = argument;
    struct error err = { 0 };
    for (bool is_first = true; drain(audit, &err) < 0; is_first = false) {
        if (is_first)
            log_error("cannot write audit records, and will keep trying: %s", err.message);
        deadline_sleep(deadline_in(RETRY_MS));
    }
    outbox_kick(audit->worker->outbox);
}

static int enqueue(struct audit *audit, struct sandbox_id id, json_t **records, struct error *err)
{
    CLEANUP(freep) struct queued *entry = malloc(sizeof(*entry));
    if (!*records || !entry)
        return error_no_memory(err);

    LOCK_SCOPE(&audit->queue_lock);
    if (audit->queued_count >= QUEUED_MAX)
        return error_refuse(err, ERROR_RATE, "commands are starting faster than the host's disk takes their records");
    *entry = (struct queued){ .id = id, .records = TAKE(*records) };
    STAILQ_INSERT_TAIL(&audit->queue, entry, link);
    entry = NULL;
    audit->queued_count++;
    /* If this is refused, a drain is waiting already. */
    workqueue_submit(audit->writer, drain_and_sync, audit);
    return 0;
}

int audit_queue_exec(struct audit *audit, struct sandbox_id id, const Bus__ExecEvent *event, struct error *err)
{
    json_auto_t *records = json_pack("[o]", audit_record_of_exec(event, clock_unix_ms()));
    return enqueue(audit, id, &records, err);
}

int audit_append(struct audit *audit, struct sandbox_id id, json_t *records, const char *once, struct error *err)
{
    int r = drain(audit, err);
    return r < 0 ? r : commit(audit, id, records, once, err);
}

void audit_note(struct audit *audit, struct sandbox_id id, json_t *record)
{
    json_auto_t *records = json_pack("[o]", record);
    struct error err = { 0 };
    int r = records ? audit_append(audit, id, records, NULL, &err) : error_no_memory(&err);
    if (r == -ENOSPC)
        r = enqueue(audit, id, &records, &err);
    if (r < 0)
        log_error("%s: cannot write an audit record: %s", id.text, err.message);
}

int audit_branch(struct audit *audit, struct sandbox_id parent, struct sandbox_id child, json_t *record,
                 struct error *err)
{
    json_auto_t *first = record;
    audit_drain(audit);
    return first ? ledger_branch(&audit->ledger, parent.text, child.text, first, err) : error_no_memory(err);
}

int audit_prune(struct audit *audit, uint64_t *next_ms, struct error *err)
{
    uint64_t retention_ms = audit->worker->settings->audit_retention_ms;
    uint64_t now_ms = clock_unix_ms();
    uint64_t oldest_ms = 0;
    int r = ledger_prune(&audit->ledger, now_ms - MIN(retention_ms, now_ms), &oldest_ms, err);
    *next_ms = oldest_ms ? oldest_ms + retention_ms : 0;
    return r;
}
