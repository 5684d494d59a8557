#include "lib/workqueue.h"

#include "lib/cleanup.h"

#include <stdbool.h>
#include <sys/queue.h>

struct job {
    STAILQ_ENTRY(job) link;
    void (*run)(void *argument);
    void *argument;
};

struct workqueue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, job) jobs;
    size_t queued, queued_max;
    size_t idle, started, threads_max;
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
    STAILQ_INIT(&queue->jobs);
    queue->threads_max = threads_max;
    queue->queued_max = queued_max;
    return queue;
}

/* NULL once the queue is stopping and empty. */
static struct job *job_await(struct workqueue *queue)
{
    LOCK_SCOPE(&queue->lock);
    queue->idle++;
    while (queue->queued == 0 && !queue->is_stopping)
        pthread_cond_wait(&queue->changed, &queue->lock);
    queue->idle--;

    struct job *job = STAILQ_FIRST(&queue->jobs);
    if (job) {
        STAILQ_REMOVE_HEAD(&queue->jobs, link);
        queue->queued--;
    }
    return job;
}

static void *work(void *queue)
{
    for (struct job *job; (job = job_await(queue)); free(job))
        job->run(job->argument);
    return NULL;
}

int workqueue_submit(struct workqueue *queue, void (*run)(void *argument), void *argument)
{
    LOCK_SCOPE(&queue->lock);
    if (queue->queued >= queue->queued_max)
        return -EAGAIN;
    if (queue->queued >= queue->idle && queue->started < queue->threads_max && !queue->is_stopping) {
        int failure = pthread_create(&queue->threads[queue->started], NULL, work, queue);
        if (!failure)
            queue->started++;
        else if (queue->started == 0)
            return -failure;
    }

    struct job *job = malloc(sizeof(*job));
    if (!job)
        return -ENOMEM;
    *job = (struct job){ .run = run, .argument = argument };
    STAILQ_INSERT_TAIL(&queue->jobs, job, link);
    queue->queued++;
    pthread_cond_signal(&queue->changed);
    return 0;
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
