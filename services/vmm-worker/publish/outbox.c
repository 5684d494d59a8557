#include "services/vmm-worker/publish/outbox.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/thread.h"
#include "services/vmm-worker/db/copies.h"
#include "services/vmm-worker/publish/claim.h"
#include "services/vmm-worker/timing.h"

#include <sys/queue.h>

#define REPLIES_MAX 4096
#define REPLY_PATIENCE_MS 10000
#define RETRY_MS 1000

struct held_reply {
    STAILQ_ENTRY(held_reply) link;
    struct bus_caller caller;
    ProtobufCMessage *message;
    uint64_t ticket;
    struct deadline patience;
};

/* Each request to publish takes the next ticket. A round serves all that were taken before it began. */
struct outbox {
    struct db *db;
    struct bus *bus;
    const char *pool_host;

    pthread_mutex_t lock;
    pthread_cond_t requested;
    pthread_cond_t served;
    uint64_t last_ticket;
    uint64_t served_ticket;
    STAILQ_HEAD(, held_reply) replies;
    size_t reply_count;
};

static int publish_copy(struct outbox *outbox, const struct copy *copy, struct error *err)
{
    if (outbox->pool_host && claim_guards(copy))
        return claim_publish(outbox->bus, outbox->pool_host, copy, err);
    if (!copy->value.data)
        return bucket_delete(outbox->bus, copy->bucket, copy->key, err);
    return bucket_put_packed(outbox->bus, copy->bucket, copy->key, copy->value.data, copy->value.len, err);
}

static int publish(struct outbox *outbox, struct error *err)
{
    /* The sync comes after the read, so that KV never has what the disk does not. */
    CLEANUP(copies_clear) struct copies copies = { 0 };
    uint64_t started_us = clock_monotonic_us();
    int r = db_read_outbox(outbox->db, &copies, err);
    if (r >= 0)
        r = db_sync(outbox->db, err);
    timing_note_ms("sync", started_us);

    started_us = clock_monotonic_us();
    for (size_t i = 0; r >= 0 && i < copies.count; i++) {
        r = publish_copy(outbox, &copies.items[i], err);
        /* The registry says that the record has become another host's. */
        if (r < 0 && err->kind == ERROR_FORBIDDEN) {
            log_info("%s", err->message);
            r = 0;
        }
    }
    if (r >= 0)
        r = db_clear_outbox(outbox->db, &copies, err);
    timing_note_ms("publish", started_us);
    return r;
}

/* The next reply that is served, or after a failure the next that has waited too long. */
static struct held_reply *take_reply(struct outbox *outbox, bool has_failed)
{
    LOCK_SCOPE(&outbox->lock);
    struct held_reply *reply = STAILQ_FIRST(&outbox->replies);
    if (!reply || (has_failed ? !deadline_passed(reply->patience) : reply->ticket > outbox->served_ticket))
        return NULL;
    STAILQ_REMOVE_HEAD(&outbox->replies, link);
    outbox->reply_count--;
    return reply;
}

static void send_replies(struct outbox *outbox, const struct error *failure)
{
    for (struct held_reply *reply; (reply = take_reply(outbox, failure != NULL)); free(reply)) {
        if (failure)
            bus_reply_error(&reply->caller, failure);
        else
            bus_reply(&reply->caller, reply->message);
        message_free(reply->message);
    }
}

static uint64_t await_ticket(struct outbox *outbox, bool has_failed)
{
    LOCK_SCOPE(&outbox->lock);
    if (has_failed)
        deadline_cond_wait(deadline_in(RETRY_MS), &outbox->requested, &outbox->lock);
    while (outbox->served_ticket == outbox->last_ticket)
        pthread_cond_wait(&outbox->requested, &outbox->lock);
    return outbox->last_ticket;
}

static void *run_rounds(void *argument)
{
    struct outbox *outbox = argument;
    for (bool has_failed = false;;) {
        uint64_t ticket = await_ticket(outbox, has_failed);
        struct error err = { 0 };
        int r = publish(outbox, &err);
        if (r < 0 && !has_failed)
            log_warn("cannot publish records, and will keep trying: %s", err.message);
        has_failed = r < 0;
        if (!has_failed) {
            LOCK_SCOPE(&outbox->lock);
            outbox->served_ticket = ticket;
            pthread_cond_broadcast(&outbox->served);
        }
        send_replies(outbox, has_failed ? &err : NULL);
    }
    return NULL;
}

int outbox_start(struct db *db, struct bus *bus, const char *pool_host, struct outbox **out, struct error *err)
{
    CLEANUP(freep) struct outbox *outbox = malloc(sizeof(*outbox));
    if (!outbox)
        return error_no_memory(err);
    /* The first ticket is for what the last worker left. */
    *outbox = (struct outbox){ db,
                               bus,
                               pool_host,
                               PTHREAD_MUTEX_INITIALIZER,
                               PTHREAD_COND_INITIALIZER,
                               PTHREAD_COND_INITIALIZER,
                               .last_ticket = 1 };
    STAILQ_INIT(&outbox->replies);
    int r = thread_start("outbox", run_rounds, outbox, err);
    if (r >= 0)
        *out = TAKE(outbox);
    return r;
}

static uint64_t take_ticket(struct outbox *outbox)
{
    pthread_cond_signal(&outbox->requested);
    return ++outbox->last_ticket;
}

void outbox_kick(struct outbox *outbox)
{
    LOCK_SCOPE(&outbox->lock);
    take_ticket(outbox);
}

void outbox_flush(struct outbox *outbox, struct deadline deadline)
{
    LOCK_SCOPE(&outbox->lock);
    uint64_t ticket = take_ticket(outbox);
    while (outbox->served_ticket < ticket && deadline_cond_wait(deadline, &outbox->served, &outbox->lock) == 0)
        ;
}

int outbox_reply(struct outbox *outbox, const struct bus_caller *caller, const ProtobufCMessage *reply,
                 struct error *err)
{
    CLEANUP(message_freep) ProtobufCMessage *message = message_copy(reply);
    CLEANUP(freep) struct held_reply *held = malloc(sizeof(*held));
    if (!message || !held)
        return error_no_memory(err);

    LOCK_SCOPE(&outbox->lock);
    if (outbox->reply_count >= REPLIES_MAX)
        return error_refuse(err, ERROR_UNAVAILABLE, "too many replies wait for records to be published");
    *held = (struct held_reply){ .caller = *caller,
                                 .message = TAKE(message),
                                 .ticket = take_ticket(outbox),
                                 .patience = deadline_in(REPLY_PATIENCE_MS) };
    STAILQ_INSERT_TAIL(&outbox->replies, held, link);
    outbox->reply_count++;
    held = NULL;
    return 0;
}
