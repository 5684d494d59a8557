#include "services/vmm-worker/lifecycle/registry.h"

#include "lib/cleanup.h"

#include <limits.h>
#include <string.h>

/* A sorted array. IDs rise with time, so most additions are at its end. */
struct registry {
    pthread_mutex_t lock;
    struct sandbox **sandboxes;
    size_t count;
    bool is_in_pool;
};

struct registry *registry_new(bool is_in_pool)
{
    struct registry *registry = malloc(sizeof(*registry));
    if (registry)
        *registry = (struct registry){ .lock = PTHREAD_MUTEX_INITIALIZER, .is_in_pool = is_in_pool };
    return registry;
}

/* How many sandboxes have an ID up to this one. */
static size_t count_up_to(const struct registry *registry, const char *id)
{
    size_t low = 0;
    size_t high = registry->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(registry->sandboxes[middle]->id.text, id) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int registry_add(struct registry *registry, struct sandbox *sandbox)
{
    LOCK_SCOPE(&registry->lock);
    struct sandbox **sandboxes = reallocarray(registry->sandboxes, registry->count + 1, sizeof(struct sandbox *));
    if (!sandboxes)
        return -ENOMEM;
    registry->sandboxes = sandboxes;

    size_t at = count_up_to(registry, sandbox->id.text);
    memmove(&sandboxes[at + 1], &sandboxes[at], (registry->count++ - at) * sizeof(struct sandbox *));
    sandboxes[at] = sandbox_ref(sandbox);
    return 0;
}

void registry_remove(struct registry *registry, struct sandbox *sandbox)
{
    CLEANUP(sandbox_unrefp) struct sandbox *removed = NULL;
    LOCK_SCOPE(&registry->lock);
    size_t next = count_up_to(registry, sandbox->id.text);
    if (next == 0 || registry->sandboxes[next - 1] != sandbox)
        return;
    removed = sandbox;
    memmove(&registry->sandboxes[next - 1], &registry->sandboxes[next],
            (registry->count-- - next) * sizeof(struct sandbox *));
}

struct sandbox *registry_find(struct registry *registry, const char *id)
{
    LOCK_SCOPE(&registry->lock);
    size_t next = count_up_to(registry, id);
    if (next == 0 || strcmp(registry->sandboxes[next - 1]->id.text, id) != 0)
        return NULL;
    return sandbox_ref(registry->sandboxes[next - 1]);
}

struct sandbox *registry_find_slot(struct registry *registry, unsigned slot)
{
    LOCK_SCOPE(&registry->lock);
    for (size_t i = 0; i < registry->count && slot <= INT_MAX; i++)
        if (registry->sandboxes[i]->slot == (int)slot)
            return sandbox_ref(registry->sandboxes[i]);
    return NULL;
}

int registry_find_target(struct registry *registry, const Bus__Target *target, struct sandbox **out, struct error *err)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = target ? registry_find(registry, target->sandbox_id) : NULL;
    /* It may have left, or be on its way here. If it is deleted, the directory says so. */
    if (!sandbox && target && registry->is_in_pool)
        return sandbox_refuse_moved(err);
    if (!sandbox || strcmp(sandbox->tenant.text, target->tenant) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    if (sandbox->generation != target->generation || sandbox->is_away)
        return sandbox_refuse_moved(err);
    *out = TAKE(sandbox);
    return 0;
}

static struct sandbox *find_after(struct registry *registry, const char *id)
{
    LOCK_SCOPE(&registry->lock);
    size_t next = count_up_to(registry, id);
    return next < registry->count ? sandbox_ref(registry->sandboxes[next]) : NULL;
}

void registry_visit(struct registry *registry, void (*visit)(struct sandbox *sandbox, void *context), void *context)
{
    for (struct sandbox_id last = { "" };;) {
        CLEANUP(sandbox_unrefp) struct sandbox *sandbox = find_after(registry, last.text);
        if (!sandbox)
            return;
        last = sandbox->id;
        visit(sandbox, context);
    }
}
