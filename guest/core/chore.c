#include "guest/core/chore.h"

#include "guest/core/loop.h"
#include "lib/cleanup.h"
#include "lib/workqueue.h"

#include <sys/eventfd.h>

#define THREADS_MAX 8
#define WAITING_MAX 1024

static struct workqueue *helpers;
static struct watcher doorbell;
static pthread_mutex_t finished_lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, chore) finished = STAILQ_HEAD_INITIALIZER(finished);

void chore_hand_back(struct chore *chore)
{
    {
        LOCK_SCOPE(&finished_lock);
        STAILQ_INSERT_TAIL(&finished, chore, entry);
    }
    (void)eventfd_write(doorbell.fd, 1);
}

static void run_chore(void *argument)
{
    struct chore *chore = argument;
    chore->result = chore->run(chore, &chore->error);
    chore_hand_back(chore);
}

static struct chore *take_finished(void)
{
    LOCK_SCOPE(&finished_lock);
    struct chore *chore = STAILQ_FIRST(&finished);
    if (chore)
        STAILQ_REMOVE_HEAD(&finished, entry);
    return chore;
}

static void on_doorbell(struct watcher *watcher, uint32_t events)
{
    (void)watcher;
    (void)events;
    for (struct chore *chore; (chore = take_finished());)
        chore->done(chore);
}

int chores_init(void)
{
    helpers = workqueue_new(THREADS_MAX, WAITING_MAX);
    if (!helpers)
        return -ENOMEM;
    doorbell = (struct watcher){ .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .ready = on_doorbell };
    /* Each write to an eventfd is an edge, so it never has to be read. */
    return doorbell.fd < 0 ? -errno : watcher_set(&doorbell, EPOLLIN | EPOLLET);
}

void chore_start(struct chore *chore)
{
    if (workqueue_submit(helpers, run_chore, chore) == 0)
        return;
    chore->result = error_set(&chore->error, -EAGAIN, "too many file operations are waiting in the sandbox");
    chore->done(chore);
}
