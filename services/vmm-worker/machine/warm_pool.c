#include "services/vmm-worker/machine/warm_pool.h"

#include "lib/cleanup.h"
#include "lib/log.h"

#include <string.h>
#include <sys/param.h>

/* A refill waits this long after a create, which leaves the host to that create and its first command. A pool
 * that is short already waits only for the create. */
#define QUIET_MS 150
#define QUIET_BEHIND_MS 20
#define RETRY_FIRST_MS 250
#define RETRY_MAX_MS 30000
#define THREADS_MAX 16

struct warm_pool {
    struct machines *machines;
    const struct root_image *root;
    struct machine_size size;
    size_t count_max;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t threads[THREADS_MAX];
    size_t thread_count;
    size_t warming_count;
    bool is_draining;
    struct deadline refill_at;
    uint64_t retry_ms;
    size_t count;
    struct machine *ready[]; /* The oldest first. Each has a channel of its own. */
};

struct warm_pool *warm_pool_new(struct machines *machines, const struct root_image *root, struct machine_size size)
{
    size_t count_max = machines->settings->warm_pool;
    struct warm_pool *pool = malloc(sizeof *pool + count_max * sizeof(struct machine *));
    if (!pool)
        return NULL;
    *pool = (struct warm_pool){
        .machines = machines, .root = root, .size = size, .count_max = count_max, .retry_ms = RETRY_FIRST_MS
    };
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->changed, NULL);
    return pool;
}

static void report_change(const struct warm_pool *pool)
{
    pool->machines->hooks.changed(pool->machines->hooks.context);
}

static void pooled_scrap(struct machine *machine)
{
    struct channel *channel = machine->channel;
    machine_scrapp(&machine);
    channel_freep(&channel);
}

static struct machine *take_at(struct warm_pool *pool, size_t index)
{
    struct machine *machine = pool->ready[index];
    pool->count--;
    memmove(&pool->ready[index], &pool->ready[index + 1], (pool->count - index) * sizeof(struct machine *));
    return machine;
}

static void on_ended(void *context)
{
    struct warm_pool *pool = context;
    LOCK_SCOPE(&pool->mutex);
    pthread_cond_signal(&pool->changed);
}

/* `out` has a channel of its own. */
static int warm_one(struct warm_pool *pool, struct machine **out, struct error *err)
{
    struct machines *machines = pool->machines;
    struct deadline deadline = machines_step_deadline(machines);
    CLEANUP(channel_freep) struct channel *channel = channel_new();
    CLEANUP(machine_scrapp) struct machine *machine = NULL;
    if (!channel)
        return error_no_memory(err);

    int r = storage_check_room(machines->storage, 0, err);
    if (r == 0)
        r = machine_clone(machines, pool->root, pool->size, LAUNCH_FOR_POOL, channel, deadline, &machine, err);
    if (r == 0)
        r = machine_rehearse(machine, deadline, err);
    if (r == 0)
        r = cgroup_set_background(machine->slot.cgroup, false, err);
    if (r == 0)
        r = watcher_add(machines->watcher, &machine->watch, &machine->slot, &machine->vm->process, on_ended, pool, err);
    if (r < 0)
        return r;

    *out = TAKE(machine);
    channel = NULL;
    return 0;
}

static void refill(struct warm_pool *pool)
{
    struct machine *machine = NULL;
    struct error err = { 0 };
    if (warm_one(pool, &machine, &err) < 0)
        log_warn("cannot refill the warm pool: %s", err.message);

    LOCK_SCOPE(&pool->mutex);
    pool->warming_count--;
    if (machine) {
        pool->ready[pool->count++] = machine;
        pool->retry_ms = RETRY_FIRST_MS;
    } else {
        pool->refill_at = deadline_in(pool->retry_ms);
        pool->retry_ms = MIN(2 * pool->retry_ms, RETRY_MAX_MS);
    }
}

enum chore { CHORE_STOP, CHORE_SCRAP, CHORE_REFILL };

static enum chore await_chore(struct warm_pool *pool, struct machine **unwanted)
{
    LOCK_SCOPE(&pool->mutex);
    for (;;) {
        for (size_t i = 0; i < pool->count; i++) {
            if (pool->is_draining || process_wait(&pool->ready[i]->vm->process, deadline_in(0))) {
                *unwanted = take_at(pool, i);
                return CHORE_SCRAP;
            }
        }
        if (pool->is_draining)
            return CHORE_STOP;
        if (pool->count + pool->warming_count == pool->count_max) {
            pthread_cond_wait(&pool->changed, &pool->mutex);
        } else if (deadline_passed(pool->refill_at)) {
            pool->warming_count++;
            /* There may be room for another. */
            pthread_cond_signal(&pool->changed);
            return CHORE_REFILL;
        } else {
            deadline_cond_wait(pool->refill_at, &pool->changed, &pool->mutex);
        }
    }
}

static void *keep_full(void *argument)
{
    struct warm_pool *pool = argument;
    struct machine *unwanted = NULL;

    for (enum chore chore; (chore = await_chore(pool, &unwanted)) != CHORE_STOP; report_change(pool)) {
        if (chore == CHORE_SCRAP)
            pooled_scrap(unwanted);
        else
            refill(pool);
    }
    return NULL;
}

/* A thread for each CPU: with fewer, the pool would run dry at a rate that the host can bear. */
int warm_pool_start(struct warm_pool *pool, struct error *err)
{
    LOCK_SCOPE(&pool->mutex);
    size_t cpu_count = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    for (size_t wanted = MIN(pool->count_max, MIN(cpu_count, THREADS_MAX)); pool->thread_count < wanted;
         pool->thread_count++) {
        int failure = pthread_create(&pool->threads[pool->thread_count], NULL, keep_full, pool);
        if (failure)
            return error_errno(err, -failure, "cannot start a thread for the warm pool");
    }
    return 0;
}

static bool serves(const struct warm_pool *pool, const struct root_image *root, struct machine_size size)
{
    return root == pool->root && machine_size_equals(size, pool->size);
}

static struct machine *take_oldest(struct warm_pool *pool)
{
    LOCK_SCOPE(&pool->mutex);
    /* A create also cuts short the wait after a failure, whose cause may be gone. */
    bool is_due = deadline_passed(pool->refill_at);
    struct deadline soon = deadline_in(is_due && pool->count < pool->count_max ? QUIET_BEHIND_MS : QUIET_MS);
    pool->refill_at = is_due ? soon : deadline_earlier(pool->refill_at, soon);
    pthread_cond_signal(&pool->changed);
    return pool->count > 0 ? take_at(pool, 0) : NULL;
}

struct machine *warm_pool_claim(struct warm_pool *pool, const struct root_image *root, struct machine_size size,
                                struct channel *channel)
{
    for (struct machine *machine; serves(pool, root, size) && (machine = take_oldest(pool)); pooled_scrap(machine)) {
        struct error ignored = { 0 };
        report_change(pool);
        if (!process_wait(&machine->vm->process, deadline_in(0)) &&
            channel_move(machine->channel, channel, &ignored) == 0) {
            channel_freep(&machine->channel);
            machine->channel = channel;
            return machine;
        }
    }
    return NULL;
}

size_t warm_pool_count(struct warm_pool *pool, const struct root_image *root, struct machine_size size)
{
    LOCK_SCOPE(&pool->mutex);
    return serves(pool, root, size) ? pool->count : 0;
}

void warm_pool_drain(struct warm_pool *pool)
{
    size_t thread_count;
    {
        LOCK_SCOPE(&pool->mutex);
        thread_count = pool->thread_count;
        pool->thread_count = 0;
        pool->is_draining = true;
        pthread_cond_broadcast(&pool->changed);
    }
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(pool->threads[i], NULL);
}
