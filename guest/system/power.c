#include "guest/system/power.h"

#include "guest/core/chore.h"
#include "guest/process/task.h"
#include "lib/cleanup.h"
#include "lib/deadline.h"

#include <signal.h>

#define GENTLE_MS 5000
#define FORCED_MS 3000
#define CHECK_MS 20

struct sync {
    struct chore chore;
    struct call *call;
};

static struct {
    struct call_queue calls;
    struct alarm check;
    struct deadline deadline;
    bool is_forced;
} stopping = { .calls = TAILQ_HEAD_INITIALIZER(stopping.calls) };

static int run_sync(struct chore *chore, struct error *err)
{
    (void)chore;
    (void)err;
    sync();
    return 0;
}

static void on_synced(struct chore *chore)
{
    CLEANUP(freep) struct sync *work = OWNER_OF(chore, struct sync, chore);
    call_finish(work->call, chore->result, &chore->error);
}

int serve_sync(struct call *call, struct error *err)
{
    struct sync *work = malloc(sizeof(*work));
    if (!work)
        return error_no_memory(err);
    *work = (struct sync){ .chore = { .run = run_sync, .done = on_synced }, .call = call };
    chore_start(&work->chore);
    return 0;
}

static void on_check(struct alarm *alarm)
{
    bool is_empty = TAILQ_EMPTY(tasks_live()) && !command_groups_processes();
    bool is_late = deadline_passed(stopping.deadline);
    if (is_empty || (is_late && stopping.is_forced)) {
        /* On the loop, so that nothing is written after it. */
        sync();
        call_finish_all(&stopping.calls, 0, NULL);
        return;
    }
    if (is_late) {
        (void)kill(-1, SIGKILL);
        stopping.is_forced = true;
        stopping.deadline = deadline_in(FORCED_MS);
    }
    alarm_set(alarm, CHECK_MS);
}

static void ask_all_to_end(void)
{
    (void)kill(-1, SIGTERM);
    (void)kill(-1, SIGCONT);
    /* An interactive shell ignores SIGTERM. */
    const struct task *task;
    TAILQ_FOREACH (task, tasks_live(), entry)
        if (task->terminal_fd >= 0)
            (void)kill((pid_t)task->feed.pid, SIGHUP);
}

int serve_shutdown(struct call *call, struct error *err)
{
    (void)err;
    bool is_first = TAILQ_EMPTY(&stopping.calls);
    call_park(call, &stopping.calls, NULL);
    if (!is_first)
        return 0;
    ask_all_to_end();
    stopping.is_forced = false;
    stopping.deadline = deadline_in(GENTLE_MS);
    stopping.check.due = on_check;
    on_check(&stopping.check);
    return 0;
}
