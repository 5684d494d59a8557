#include "guest/process/calls.h"

#include "guest/process/task.h"
#include "guest/process/wiring.h"
#include "guest/system/identity.h"
#include "lib/message.h"

#include <signal.h>

#define REHEARSAL_ID "rehearsal"
#define REHEARSAL_WAIT_MS 60000

static int as_task(struct stream *stream, struct task **out, struct error *err)
{
    int r = stream_expect_kind(stream, &task_kind, err);
    if (r >= 0)
        *out = OWNER_OF(stream, struct task, stream);
    return r;
}

static int find_task(const char *id, struct task **out, struct error *err)
{
    struct stream *stream = NULL;
    int r = stream_table_find(id, &stream, err);
    return r < 0 ? r : as_task(stream, out, err);
}

static int spawn(struct call *call, bool is_rehearsal, struct error *err)
{
    const Guest__Spawn *request = call->request->spawn;
    if (!request->command)
        return error_set(err, -EINVAL, "the call has no command");
    struct stream *known = stream_table_peek(request->stream);
    if (!known && request->command->retain && name_is_valid(request->stream))
        known = task_load(request->stream);

    struct task *task = NULL;
    int r = known ? as_task(known, &task, err) : task_start(request->stream, request->command, &task, err);
    if (r < 0)
        return r;
    task->is_rehearsal = is_rehearsal;
    return feed_read(&task->feed, call, err);
}

int serve_spawn(struct call *call, struct error *err)
{
    return spawn(call, false, err);
}

/* The call becomes the Spawn that a client's first command would be, and is answered as one. */
int serve_rehearse(struct call *call, struct error *err)
{
    int r = identity_rehearse(err);
    if (r < 0)
        return r;

    const char *argv[] = { "/bin/true" };
    Guest__Command command = GUEST__COMMAND__INIT;
    command.n_argv = 1;
    command.argv = argv;
    Guest__Read read = GUEST__READ__INIT;
    read.reader = 1;
    read.max_bytes = RING_CHUNK_MAX_BYTES;
    read.collect = true;
    Guest__Spawn first = GUEST__SPAWN__INIT;
    first.stream = REHEARSAL_ID;
    first.command = &command;
    first.read = &read;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.once = call->request->once;
    request.wait_ms = REHEARSAL_WAIT_MS;
    request.call_case = GUEST__REQUEST__CALL_SPAWN;
    request.spawn = &first;

    Guest__Request *copy = message_copy(&request.base);
    if (!copy)
        return error_no_memory(err);
    message_free(call->request);
    call->request = copy;
    return spawn(call, true, err);
}

int serve_signal(struct call *call, struct error *err)
{
    const Guest__Signal *request = call->request->signal;
    if (request->signal < 1 || request->signal >= NSIG)
        return error_set(err, -EINVAL, "a signal is a number from 1 to %d", NSIG - 1);
    struct task *task = NULL;
    int r = find_task(request->stream, &task, err);
    if (r < 0)
        return r;

    if (request->signal == SIGKILL && task->group)
        task_kill(task);
    else if (task->state != TASK_RUNNING)
        return error_set(err, -ESRCH, "the process has exited");
    else if (kill(-(pid_t)task->feed.pid, (int)request->signal) < 0)
        return error_errno(err, -errno, "cannot signal the process");
    call_finish(call, 0, NULL);
    return 0;
}

int serve_resize(struct call *call, struct error *err)
{
    struct task *task = NULL;
    int r = find_task(call->request->resize->stream, &task, err);
    if (r < 0)
        return r;
    if (task->state != TASK_RUNNING)
        return error_set(err, -ESRCH, "the process has exited");
    if (task->terminal_fd < 0)
        return error_set(err, -EOPNOTSUPP, "the process has no terminal");
    call_finish(call, wiring_resize(task->intake.watcher.fd, call->request->resize->size, err), err);
    return 0;
}

int serve_get_process(struct call *call, struct error *err)
{
    struct task *task = NULL;
    int r = find_task(call->request->get_process->stream, &task, err);
    if (r < 0)
        return r;
    Guest__Process process = task_view(task);
    Guest__Reply reply = GUEST__REPLY__INIT;
    reply.result_case = GUEST__REPLY__RESULT_PROCESS;
    reply.process = &process;
    call_reply(call, &reply, NULL, 0);
    return 0;
}
