#include "services/vmm-worker/publish/polls.h"

#include "lib/cleanup.h"
#include "lib/thread.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/publish/outbox.h"

#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#define POLLS_MAX 8192

struct poll {
    TAILQ_ENTRY(poll) link;
    struct bus_caller caller;
    struct sandbox_id sandbox_id;
    poll_read_fn *read;
    ProtobufCMessage *request;
    struct deadline deadline;
    bool has_news;
};

/* Only its thread removes a poll, so it can read for one with the lock released. */
struct polls {
    struct worker *worker;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, poll) waiting;
    size_t count;
};

static struct poll *await_due(struct polls *polls)
{
    LOCK_SCOPE(&polls->lock);
    for (;;) {
        struct deadline earliest = deadline_in(POLL_WAIT_MAX_MS);
        uint64_t now_ms = clock_monotonic_ms();
        struct poll *poll;
        TAILQ_FOREACH (poll, &polls->waiting, link) {
            if (poll->has_news || poll->deadline.at_ms <= now_ms) {
                poll->has_news = false;
                return poll;
            }
            earliest = deadline_earlier(earliest, poll->deadline);
        }
        if (polls->count)
            deadline_cond_wait(earliest, &polls->changed, &polls->lock);
        else
            pthread_cond_wait(&polls->changed, &polls->lock);
    }
}

static bool try_answer(struct worker *worker, const struct poll *poll)
{
    CLEANUP(message_freep) ProtobufCMessage *reply = NULL;
    struct error err = { 0 };
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, poll->sandbox_id.text);
    int r = sandbox ? sandbox_check_here(sandbox, &err) : 0;
    if (r == 0)
        r = poll->read(worker->db, poll->request, &reply, &err);
    if (r == 0 && !deadline_passed(poll->deadline))
        return false;
    if (r < 0 || outbox_reply(worker->outbox, &poll->caller, reply, &err) < 0)
        bus_reply_error(&poll->caller, &err);
    return true;
}

static void *answer_polls(void *argument)
{
    struct polls *polls = argument;
    for (;;) {
        struct poll *poll = await_due(polls);
        if (!try_answer(polls->worker, poll))
            continue;
        LOCK_SCOPE(&polls->lock);
        TAILQ_REMOVE(&polls->waiting, poll, link);
        polls->count--;
        message_free(poll->request);
        free(poll);
    }
    return NULL;
}

int polls_start(struct worker *worker, struct polls **out, struct error *err)
{
    CLEANUP(freep) struct polls *polls = malloc(sizeof(*polls));
    if (!polls)
        return error_no_memory(err);
    *polls = (struct polls){ worker, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
    TAILQ_INIT(&polls->waiting);
    int r = thread_start("polls", answer_polls, polls, err);
    if (r >= 0)
        *out = TAKE(polls);
    return r;
}

int polls_add(struct polls *polls, const struct bus_caller *caller, struct sandbox_id sandbox_id, poll_read_fn *read,
              const ProtobufCMessage *request, uint32_t wait_ms, struct error *err)
{
    CLEANUP(message_freep) ProtobufCMessage *copy = message_copy(request);
    CLEANUP(freep) struct poll *poll = malloc(sizeof(*poll));
    if (!copy || !poll)
        return error_no_memory(err);

    LOCK_SCOPE(&polls->lock);
    if (polls->count >= POLLS_MAX)
        return error_refuse(err, ERROR_UNAVAILABLE, "%d requests already wait for operations on this host", POLLS_MAX);
    *poll = (struct poll){ .caller = *caller,
                           .sandbox_id = sandbox_id,
                           .read = read,
                           .request = TAKE(copy),
                           .deadline = deadline_in(MIN(wait_ms, POLL_WAIT_MAX_MS)),
                           .has_news = true };
    TAILQ_INSERT_TAIL(&polls->waiting, poll, link);
    poll = NULL;
    polls->count++;
    pthread_cond_signal(&polls->changed);
    return 0;
}

void polls_notify(struct polls *polls, struct sandbox_id sandbox_id)
{
    LOCK_SCOPE(&polls->lock);
    struct poll *poll;
    TAILQ_FOREACH (poll, &polls->waiting, link) {
        if (strcmp(poll->sandbox_id.text, sandbox_id.text) == 0) {
            poll->has_news = true;
            pthread_cond_signal(&polls->changed);
        }
    }
}
