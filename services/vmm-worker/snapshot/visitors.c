#include "services/vmm-worker/snapshot/visitors.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/machine/machine.h"
#include "services/vmm-worker/snapshot/store.h"

#include <string.h>

#define VISITORS_MAX 32

struct visitor {
    Bus__StoredSnapshot *stored; /* NULL for an empty place. */
    uint64_t used_at_ms;
    char holder[ID_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct visitor visitors[VISITORS_MAX];

static struct visitor *find(const char *id)
{
    for (size_t i = 0; i < VISITORS_MAX; i++)
        if (visitors[i].stored && strcmp(visitors[i].stored->record->id, id) == 0)
            return &visitors[i];
    return NULL;
}

Bus__StoredSnapshot *visitors_find(const char *snapshot_id)
{
    LOCK_SCOPE(&lock);
    struct visitor *visitor = find(snapshot_id);
    if (!visitor)
        return NULL;
    visitor->used_at_ms = clock_monotonic_ms();
    return message_copy(&visitor->stored->base);
}

static void dismiss(struct worker *worker, struct visitor visitor)
{
    if (visitor.stored)
        machines_release_volumes(worker->machines, visitor.holder, NULL, 0);
    message_free(visitor.stored);
}

/* Returns the one that must go for it, which is itself if it is there already. */
static struct visitor seat(struct visitor arriving)
{
    LOCK_SCOPE(&lock);
    if (find(arriving.stored->record->id))
        return arriving;
    struct visitor *oldest = &visitors[0];
    for (size_t i = 1; i < VISITORS_MAX; i++)
        if (visitors[i].used_at_ms < oldest->used_at_ms)
            oldest = &visitors[i];
    struct visitor leaving = *oldest;
    *oldest = arriving;
    return leaving;
}

static bool read_id(size_t place, char out[ID_SIZE])
{
    LOCK_SCOPE(&lock);
    return visitors[place].stored && text_copy(out, ID_SIZE, visitors[place].stored->record->id) == 0;
}

static struct visitor unseat(const char *id)
{
    LOCK_SCOPE(&lock);
    struct visitor *visitor = find(id), leaving = { 0 };
    if (visitor) {
        leaving = *visitor;
        *visitor = (struct visitor){ 0 };
    }
    return leaving;
}

static void dismiss_deleted(struct worker *worker)
{
    for (size_t i = 0; i < VISITORS_MAX; i++) {
        char id[ID_SIZE];
        CLEANUP(message_freep) Bus__Snapshot *record = NULL;
        struct error err = { 0 };
        int r = read_id(i, id)
                    ? bucket_get(worker->bus, BUCKET_SNAPSHOTS, id, &bus__snapshot__descriptor, &record, NULL, &err)
                    : 0;
        if (r == -ENOENT)
            dismiss(worker, unseat(id));
        else if (r < 0)
            return;
    }
}

static bool is_seated(const char *id)
{
    LOCK_SCOPE(&lock);
    return find(id);
}

void visitors_add(struct worker *worker, const Bus__StoredSnapshot *stored)
{
    if (is_seated(stored->record->id))
        return;
    dismiss_deleted(worker);
    struct visitor visitor = { message_copy(&stored->base), clock_monotonic_ms() };
    id_generate("visit_", visitor.holder);
    if (visitor.stored)
        dismiss(worker, snapshot_hold(worker->machines, visitor.holder, stored, &(struct error){ 0 }) < 0
                            ? visitor
                            : seat(visitor));
}
