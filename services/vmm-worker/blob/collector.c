/* When to collect: some time after a drop, unless another host has since. A store that loses nothing wakes nobody. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/internal.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* When the last whole collection began, as Unix milliseconds in decimal. */
#define STAMP "collected.1"
#define STAMP_SIZE 24
/* In worker.state_dir: when the next one is due, in the same form. */
#define REMINDER "collection-due.1"
#define COLLECTION_MS ((uint64_t)12 * 60 * 60 * 1000)

static bool is_collected_since(struct objects *objects, uint64_t time_ms, struct deadline deadline)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    uint64_t stamp_ms = 0;
    return objects->get(objects, STAMP, STAMP_SIZE, &text, deadline, &(struct error){ 0 }) == 0 &&
           buffer_append(&text, "", 1) == 0 && text_to_u64((char *)text.data, clock_unix_ms(), &stamp_ms) == 0 &&
           stamp_ms > time_ms;
}

static int collect(struct blob_store *store, uint64_t wanted_at_ms, struct error *err)
{
    struct objects *objects = store->objects;
    struct deadline deadline = deadline_in(COLLECTION_MS);
    if (is_collected_since(objects, wanted_at_ms, deadline))
        return 0;
    char stamp[STAMP_SIZE];
    text_format(stamp, sizeof stamp, "%" PRIu64, clock_unix_ms());
    size_t count = 0;
    int r = blob_collect(store, deadline, &count, err);
    if (r < 0)
        return r;
    if (count > 0)
        log_info("collected %zu chunks in the blob store", count);
    return objects->put(objects, STAMP, (struct span){ (uint8_t *)stamp, strlen(stamp) }, deadline, err);
}

/* Returns the time of the latest drop, or 0 to stop. */
static uint64_t await_need(struct collector *collector, uint64_t interval_ms)
{
    LOCK_SCOPE(&collector->lock);
    while (!collector->should_stop && !collector->wanted_at_ms)
        pthread_cond_wait(&collector->changed, &collector->lock);
    /* The clock may have been set back. */
    uint64_t now_ms = clock_unix_ms();
    struct deadline due = deadline_in(MIN(MAX(collector->due_ms, now_ms) - now_ms, interval_ms));
    while (!collector->should_stop && deadline_cond_wait(due, &collector->changed, &collector->lock) == 0)
        continue;
    uint64_t wanted_at_ms = collector->should_stop ? 0 : collector->wanted_at_ms;
    collector->wanted_at_ms = 0;
    return wanted_at_ms;
}

static void reminder_retire(struct collector *collector)
{
    LOCK_SCOPE(&collector->lock);
    if (!collector->wanted_at_ms)
        (void)unlink(collector->reminder);
}

static void *run(void *argument)
{
    struct blob_store *store = argument;
    for (uint64_t wanted_at_ms; (wanted_at_ms = await_need(&store->collector, store->settings->collect_interval_ms));) {
        struct error err = { 0 };
        if (collect(store, wanted_at_ms, &err) < 0) {
            log_warn("cannot collect in the blob store: %s", err.message);
            collector_expect(store);
        }
        reminder_retire(&store->collector);
    }
    return NULL;
}

/* The lock is held. */
static void want(struct blob_store *store)
{
    struct collector *collector = &store->collector;
    collector->wanted_at_ms = clock_unix_ms();
    if (!collector->has_thread)
        collector->has_thread = pthread_create(&collector->thread, NULL, run, store) == 0;
    pthread_cond_signal(&collector->changed);
}

void collector_expect(struct blob_store *store)
{
    struct collector *collector = &store->collector;
    LOCK_SCOPE(&collector->lock);
    if (!collector->wanted_at_ms) {
        collector->due_ms = clock_unix_ms() + store->settings->collect_interval_ms;
        char text[STAMP_SIZE];
        text_format(text, sizeof text, "%" PRIu64, collector->due_ms);
        int r = fs_replace(collector->reminder, text, strlen(text), 0600);
        if (r < 0)
            log_warn("a restart would put off the next collection in the blob store: %s", strerror(-r));
    }
    want(store);
}

void collector_resume(struct blob_store *store, const char *state_dir)
{
    struct collector *collector = &store->collector;
    LOCK_SCOPE(&collector->lock);
    text_format(collector->reminder, sizeof collector->reminder, "%s/" REMINDER, state_dir);
    CLEANUP(freep) char *text = NULL;
    int r = fs_read(collector->reminder, STAMP_SIZE, &text, NULL);
    if (r == -ENOENT)
        return;
    if (r < 0 || text_to_u64(text, UINT64_MAX, &collector->due_ms) < 0)
        collector->due_ms = 0;
    want(store);
}

void collector_stop(struct collector *collector)
{
    {
        LOCK_SCOPE(&collector->lock);
        collector->should_stop = true;
        pthread_cond_signal(&collector->changed);
    }
    if (collector->has_thread)
        pthread_join(collector->thread, NULL);
}
