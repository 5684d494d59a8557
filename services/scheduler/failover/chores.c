#include "services/scheduler/failover/chores.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/text.h"
#include "lib/workqueue.h"

#include <search.h>
#include <string.h>

#define QUEUED_MAX 65536

struct chores {
    void (*run)(void *context, const char *name);
    void *context;
    struct workqueue *pool;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    void *names; /* A tree of the chores' names. */
};

struct chore {
    struct chores *chores;
    char name[NAME_SIZE];
};

static int name_compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct chores *chores_new(size_t threads_max, void (*run)(void *context, const char *name), void *context)
{
    CLEANUP(freep) struct chores *chores = malloc(sizeof(*chores));
    if (!chores)
        return NULL;
    *chores = (struct chores){ run, context, workqueue_new(threads_max, QUEUED_MAX), PTHREAD_MUTEX_INITIALIZER,
                               PTHREAD_COND_INITIALIZER };
    return chores->pool ? TAKE(chores) : NULL;
}

static void chore_run(void *argument)
{
    CLEANUP(freep) struct chore *chore = argument;
    struct chores *chores = chore->chores;
    chores->run(chores->context, chore->name);
    LOCK_SCOPE(&chores->lock);
    tdelete(chore->name, &chores->names, name_compare);
    pthread_cond_broadcast(&chores->ended);
}

void chores_add(struct chores *chores, const char *name)
{
    LOCK_SCOPE(&chores->lock);
    struct chore *chore = tfind(name, &chores->names, name_compare) ? NULL : malloc(sizeof(*chore));
    if (!chore)
        return;
    chore->chores = chores;
    text_copy(chore->name, sizeof(chore->name), name);
    if (tsearch(chore->name, &chores->names, name_compare) && workqueue_submit(chores->pool, chore_run, chore) == 0)
        return;
    tdelete(chore->name, &chores->names, name_compare);
    free(chore);
}

void chores_await(struct chores *chores, const char *name, struct deadline deadline)
{
    LOCK_SCOPE(&chores->lock);
    while (tfind(name, &chores->names, name_compare) &&
           deadline_cond_wait(deadline, &chores->ended, &chores->lock) == 0)
        ;
}
