/* One helper thread freezes, waits and thaws, so the thaw comes even if the loop has blocked on a write. */
#include "guest/system/freeze.h"

#include "guest/core/chore.h"
#include "guest/stream/feed.h"
#include "lib/cleanup.h"
#include "lib/deadline.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

static struct {
    struct chore chore;
    struct chore news; /* It is frozen. */
    bool is_under_way;
    uint32_t limit_ms;
    struct call_queue freezes;
    struct call_queue thaws;

    pthread_mutex_t lock;
    pthread_cond_t released;
    bool is_released;
} frost = {
    .freezes = TAILQ_HEAD_INITIALIZER(frost.freezes),
    .thaws = TAILQ_HEAD_INITIALIZER(frost.thaws),
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .released = PTHREAD_COND_INITIALIZER,
};

static void set_released(bool is_released)
{
    LOCK_SCOPE(&frost.lock);
    frost.is_released = is_released;
    pthread_cond_signal(&frost.released);
}

static bool await_release(struct deadline deadline)
{
    LOCK_SCOPE(&frost.lock);
    while (!frost.is_released && deadline_cond_wait(deadline, &frost.released, &frost.lock) == 0)
        continue;
    return frost.is_released;
}

static int hold_frozen(struct chore *chore, struct error *err)
{
    (void)chore;
    CLEANUP(closep) int root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || ioctl(root, FIFREEZE, 0) < 0)
        return error_errno(err, -errno, "cannot freeze the file system");
    chore_hand_back(&frost.news);

    bool was_released = await_release(deadline_in(frost.limit_ms));
    if (ioctl(root, FITHAW, 0) < 0)
        return error_errno(err, -errno, "cannot thaw the file system");
    return was_released ? 0 : error_set(err, -ETIMEDOUT, "the file system has thawed by itself");
}

static void on_frozen(struct chore *news)
{
    (void)news;
    call_finish_all(&frost.freezes, 0, NULL);
}

static void on_over(struct chore *chore)
{
    frost.is_under_way = false;
    feeds_stall_journals(false);
    call_finish_all(&frost.freezes, chore->result, &chore->error);
    call_finish_all(&frost.thaws, chore->result, &chore->error);
}

int serve_freeze(struct call *call, struct error *err)
{
    if (frost.is_under_way)
        return error_set(err, -EBUSY, "an earlier freeze is not over");
    frost.is_under_way = true;
    frost.limit_ms = call->request->wait_ms;
    frost.chore = (struct chore){ .run = hold_frozen, .done = on_over };
    frost.news = (struct chore){ .done = on_frozen };
    set_released(false);
    feeds_stall_journals(true);
    call_park(call, &frost.freezes, NULL);
    chore_start(&frost.chore);
    return 0;
}

int serve_thaw(struct call *call, struct error *err)
{
    if (!frost.is_under_way)
        return error_set(err, -EINVAL, "the file system is not frozen");
    call_park(call, &frost.thaws, NULL);
    set_released(true);
    return 0;
}
