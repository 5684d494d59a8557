#include "lib/workqueue.h"

#include "lib/cleanup.h"
#include "lib/fair_share.h"

#include <string.h>
#include <sys/queue.h>

struct job {
    STAILQ_ENTRY(job) link;
    struct lane *lane;
    void (*run)(void *argument);
    void *argument;
};

/* One tenant's jobs. It exists while it has any. */
struct lane {
    TAILQ_ENTRY(lane) link;
    STAILQ_HEAD(, job) jobs;
    size_t queued, running;
    char tenant[];
};

struct workqueue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, lane) lanes; /* Whose turn is next comes first. */
    size_t queued, queued_max;
    size_t running, started, threads_max;
    bool is_stopping;
    pthread_t threads[];
};

struct workqueue *workqueue_new(size_t threads_max, size_t queued_max)
{
    struct workqueue *queue = calloc(1, sizeof(*queue) + threads_max * sizeof(pthread_t));
    if (!queue)
        return NULL;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    TAILQ_INIT(&queue->lanes);
    queue->threads_max = threads_max;
    queue->queued_max = queued_max;
    return queue;
}

/* NULL without memory. */
static struct lane *lane_of(struct workqueue *queue, const char *tenant)
{
    struct lane *lane;
    TAILQ_FOREACH (lane, &queue->lanes, link)
        if (strcmp(lane->tenant, tenant) == 0)
            return lane;
    size_t size = strlen(tenant) + 1;
    lane = calloc(1, sizeof(*lane) + size);
    if (!lane)
        return NULL;
    STAILQ_INIT(&lane->jobs);
    memcpy(lane->tenant, tenant, size);
    TAILQ_INSERT_TAIL(&queue->lanes, lane, link);
    return lane;
}

static bool lane_may_take(const struct lane *lane, size_t held, size_t unused)
{
    return !lane->tenant[0] || fair_share_allows(held, 1, unused);
}

/* NULL if none may start now. */
static struct job *job_take(struct workqueue *queue)
{
    struct lane *lane;
    TAILQ_FOREACH (lane, &queue->lanes, link)
        if (lane->queued > 0 && lane_may_take(lane, lane->running, queue->threads_max - queue->running))
            break;
    if (!lane)
        return NULL;
    TAILQ_REMOVE(&queue->lanes, lane, link);
    TAILQ_INSERT_TAIL(&queue->lanes, lane, link);

    struct job *job = STAILQ_FIRST(&lane->jobs);
    STAILQ_REMOVE_HEAD(&lane->jobs, link);
    lane->queued--;
    queue->queued--;
    lane->running++;
    queue->running++;
    return job;
}

static void job_finish(struct workqueue *queue, struct job *job)
{
    struct lane *lane = job->lane;
    free(job);
    queue->running--;
    if (--lane->running == 0 && lane->queued == 0) {
        TAILQ_REMOVE(&queue->lanes, lane, link);
        free(lane);
    }
}

/* NULL once the queue is stopping, and the threads that are at work will do for what is left. */
static struct job *job_await(struct workqueue *queue, struct job *finished)
{
    LOCK_SCOPE(&queue->lock);
    if (finished)
        job_finish(queue, finished);
    struct job *job;
    while (!(job = job_take(queue)) && !queue->is_stopping)
        pthread_cond_wait(&queue->changed, &queue->lock);
    /* One job's end can bring several tenants within their shares. */
    if (job && finished && queue->queued > 0)
        pthread_cond_signal(&queue->changed);
    return job;
}

static void *work(void *queue)
{
    for (struct job *job = NULL; (job = job_await(queue, job));)
        job->run(job->argument);
    return NULL;
}

int workqueue_submit_for(struct workqueue *queue, const char *tenant, void (*run)(void *argument), void *argument)
{
    LOCK_SCOPE(&queue->lock);
    if (queue->queued >= queue->queued_max)
        return -EAGAIN;
    if (queue->queued + queue->running >= queue->started && queue->started < queue->threads_max &&
        !queue->is_stopping) {
        int failure = pthread_create(&queue->threads[queue->started], NULL, work, queue);
        if (!failure)
            queue->started++;
        else if (queue->started == 0)
            return -failure;
    }

    CLEANUP(freep) struct job *job = malloc(sizeof(*job));
    struct lane *lane = job ? lane_of(queue, tenant) : NULL;
    if (!lane)
        return -ENOMEM;
    if (!lane_may_take(lane, lane->queued, queue->queued_max - queue->queued))
        return -EBUSY;
    struct job *queued = TAKE(job);
    *queued = (struct job){ .lane = lane, .run = run, .argument = argument };
    STAILQ_INSERT_TAIL(&lane->jobs, queued, link);
    lane->queued++;
    queue->queued++;
    pthread_cond_signal(&queue->changed);
    return 0;
}

int workqueue_submit(struct workqueue *queue, void (*run)(void *argument), void *argument)
{
    return workqueue_submit_for(queue, "", run, argument);
}

void workqueue_free(struct workqueue *queue)
{
    if (!queue)
        return;
    {
        LOCK_SCOPE(&queue->lock);
        queue->is_stopping = true;
        pthread_cond_broadcast(&queue->changed);
    }
    for (size_t i = 0; i < queue->started; i++)
        pthread_join(queue->threads[i], NULL);
    free(queue);
}
