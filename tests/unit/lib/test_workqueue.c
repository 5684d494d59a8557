#include "lib/workqueue.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>

#define THREADS 8
#define QUEUED_MAX 16

/* Jobs that hold their threads until they are let go. */
struct crew {
    sem_t started, released;
    atomic_uint started_count;
};

static void hold_thread(void *argument)
{
    struct crew *crew = argument;
    crew->started_count++;
    sem_post(&crew->started);
    sem_wait(&crew->released);
}

static void crew_start(struct crew *crew, struct workqueue *queue, const char *tenant, unsigned count)
{
    *crew = (struct crew){ 0 };
    sem_init(&crew->started, 0, 0);
    sem_init(&crew->released, 0, 0);
    for (unsigned i = 0; i < count; i++) {
        assert_int_equal(workqueue_submit_for(queue, tenant, hold_thread, crew), 0);
        sem_wait(&crew->started);
    }
}

static void crew_release(struct crew *crew)
{
    for (unsigned i = 0; i < THREADS + QUEUED_MAX; i++)
        sem_post(&crew->released);
}

static void a_tenant_leaves_threads_and_room_for_another(void **state)
{
    (void)state;
    struct workqueue *queue = workqueue_new(THREADS, QUEUED_MAX);
    struct crew greedy, modest;
    crew_start(&greedy, queue, "greedy", 6);
    for (unsigned i = 0; i < 12; i++)
        assert_int_equal(workqueue_submit_for(queue, "greedy", hold_thread, &greedy), 0);
    assert_int_equal(workqueue_submit_for(queue, "greedy", hold_thread, &greedy), -EBUSY);

    crew_start(&modest, queue, "modest", 2);
    assert_int_equal(greedy.started_count, 6);
    crew_release(&greedy);
    crew_release(&modest);
    workqueue_free(queue);
    assert_int_equal(greedy.started_count, 18);
}

static void work_that_is_no_tenants_may_take_all(void **state)
{
    (void)state;
    struct workqueue *queue = workqueue_new(THREADS, QUEUED_MAX);
    struct crew crew;
    crew_start(&crew, queue, "", THREADS);
    for (unsigned i = 0; i < QUEUED_MAX; i++)
        assert_int_equal(workqueue_submit(queue, hold_thread, &crew), 0);
    assert_int_equal(workqueue_submit(queue, hold_thread, &crew), -EAGAIN);
    crew_release(&crew);
    workqueue_free(queue);
    assert_int_equal(crew.started_count, THREADS + QUEUED_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tenant_leaves_threads_and_room_for_another),
        cmocka_unit_test(work_that_is_no_tenants_may_take_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
