#include "services/credbroker/memo.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/id.h"
#include "lib/text.h"
#include "lib/thread.h"

#include <string.h>

/* A failure is kept too, so that a busy sandbox does not hammer a server that is down. */
#define FAILURE_MS 1000
#define WAITERS_MAX 16
#define SWEEP_GAP_MS 1000

struct answer {
    char id[ID_SIZE];
    uint64_t version;
    struct deadline renew_at;
    unsigned users; /* The one who asks and those who wait. */
    bool is_asked;
    int result;
    struct error failure;
    uint8_t bytes[];
};

/* Its own entry, or else an emptied one: a free place, or that of the idle answer nearest its end. */
static struct answer *answer_find(struct memo *memo, const struct question *question)
{
    struct answer **spare = NULL;
    for (struct answer **place = memo->answers; place < memo->answers + MEMO_ANSWERS_MAX; place++) {
        if (*place && (*place)->version == question->version && strcmp((*place)->id, question->id) == 0)
            return *place;
        bool is_better = !spare || (*spare && (!*place || (*place)->renew_at.at_ms < (*spare)->renew_at.at_ms));
        if (is_better && !(*place && (*place)->users > 0))
            spare = place;
    }
    if (!spare || (!*spare && !(*spare = malloc(sizeof(**spare) + memo->answer_size))))
        return NULL;
    memset(*spare, 0, sizeof(**spare) + memo->answer_size);
    (*spare)->version = question->version;
    text_copy((*spare)->id, ID_SIZE, question->id);
    return *spare;
}

/* The lock is held, but not while the server is asked. Nobody reads an answer that is being asked for. */
static void answer_renew(struct memo *memo, struct answer *answer, const struct question *question)
{
    uint64_t keep_ms = 0;
    answer->is_asked = true;
    pthread_mutex_unlock(&memo->lock);
    explicit_bzero(answer->bytes, memo->answer_size);
    answer->result = question->ask(question->context, answer->bytes, &keep_ms, &answer->failure);
    pthread_mutex_lock(&memo->lock);
    answer->renew_at = deadline_in(answer->result < 0 ? FAILURE_MS : keep_ms);
    answer->is_asked = false;
    pthread_cond_broadcast(&memo->answered);
}

int memo_get(struct memo *memo, const struct question *question, void *out, struct error *err)
{
    LOCK_SCOPE(&memo->lock);
    struct answer *answer = answer_find(memo, question);
    if (!answer || answer->users > WAITERS_MAX)
        return error_refuse(err, ERROR_UNAVAILABLE, "too many requests are waiting for the same server");
    answer->users++;
    if (!answer->is_asked && (question->wants_fresh || deadline_passed(answer->renew_at)))
        answer_renew(memo, answer, question);
    while (answer->is_asked)
        pthread_cond_wait(&memo->answered, &memo->lock);
    answer->users--;

    if (answer->result < 0)
        *err = answer->failure;
    else
        memcpy(out, answer->bytes, memo->answer_size);
    return answer->result;
}

/* The lock is held. If any answer is left, `next` is when to look again. */
static bool answers_sweep(struct memo *memo, struct deadline *next)
{
    bool has_more = false;
    for (struct answer **place = memo->answers; place < memo->answers + MEMO_ANSWERS_MAX; place++) {
        if (*place && (*place)->users == 0 && deadline_passed((*place)->renew_at)) {
            explicit_bzero((*place)->bytes, memo->answer_size);
            free(TAKE(*place));
        }
        if (!*place)
            continue;
        struct deadline end = deadline_passed((*place)->renew_at) ? deadline_in(SWEEP_GAP_MS) : (*place)->renew_at;
        *next = has_more ? deadline_earlier(*next, end) : end;
        has_more = true;
    }
    return has_more;
}

static void *sweeper_run(void *argument)
{
    struct memo *memo = argument;
    LOCK_SCOPE(&memo->lock);
    for (struct deadline next = { 0 };;) {
        if (answers_sweep(memo, &next))
            (void)deadline_cond_wait(next, &memo->answered, &memo->lock);
        else
            pthread_cond_wait(&memo->answered, &memo->lock);
    }
    return NULL;
}

int memo_sweeper_start(struct memo *memo, struct error *err)
{
    return thread_start("memo", sweeper_run, memo, err);
}
