#include "cli/process/remote.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/refusal.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "lib/base64.h"
#include "lib/cleanup.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

/* The process cannot see our end of its output. When that is closed, or stays blocked after a signal, we give the
 * process this long to end. */
#define PATIENCE_MS 2000

int remote_init(struct remote *remote, const struct client *client, struct sandbox_id sandbox, bool keeps_output,
                struct error *err)
{
    *remote = (struct remote){ .sandbox = sandbox,
                               .out.fd = keeps_output ? -1 : STDOUT_FILENO,
                               .errors.fd = keeps_output ? -1 : STDERR_FILENO };
    return client_clone(client, &remote->control, err);
}

void remote_clear(struct remote *remote)
{
    client_freep(&remote->control);
    buffer_clear(&remote->out.kept);
    buffer_clear(&remote->errors.kept);
    json_decref(TAKE(remote->exit));
}

int remote_signal(struct client *client, struct sandbox_id sandbox, struct session_id id, int signal_number,
                  struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/processes/%s:signal", sandbox.text, id.text);
    json_auto_t *body = json_pack("{si}", "signal", signal_number);
    int r = call_json(client, (struct api_request){ .method = "POST", .path = path.text, .json = body }, NULL, err);
    return r < 0 && err->kind == ERROR_CONFLICT ? 0 : r;
}

static int signal_send(struct remote *remote, int signal_number, struct error *err)
{
    return remote_signal(remote->control, remote->sandbox, remote->id, signal_number, err);
}

static int abandon(struct remote *remote, struct error *err)
{
    remote->has_ended = true;
    return signal_send(remote, SIGKILL, err);
}

static int signal_relay(struct remote *remote, int number, struct error *err)
{
    if (number == SIGWINCH) {
        remote->was_resized = true;
        return 0;
    }
    if (number == SIGUSR1 || number == SIGUSR2)
        return signal_send(remote, number, err);

    remote->last_signal = number;
    if (remote->is_expendable)
        return abandon(remote, err);
    if (!remote->has_terminal)
        return signal_send(remote, number, err);

    /* Ctrl-C travels as a byte, so this was meant for us. The process gets what a closed terminal would give it. */
    terminal_restore();
    remote->has_ended = true;
    (void)signal_send(remote, SIGHUP, err);
    return 0;
}

int remote_relay_signals(struct remote *remote, struct error *err)
{
    int r = 0;
    for (int number = 0; r == 0 && (number = signals_take()) != 0;)
        r = signal_relay(remote, number, err);
    return r;
}

/* A local process that a signal ended would not have waited for its reader. One that survived would. */
static int signal_outcome_check(struct remote *remote, struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/processes/%s", remote->sandbox.text, remote->id.text);
    json_auto_t *process = NULL;
    int r = call_get(remote->control, path.text, &process, err);
    remote->has_ended = field_is(process, "state", "exited");
    if (!remote->has_ended)
        remote->last_signal = 0;
    return r;
}

/* Returns when the descriptor takes a write, or when there is no more to wait for. */
static int await_room(struct remote *remote, int fd, struct error *err)
{
    for (;;) {
        struct pollfd waits[] = { { .fd = fd, .events = POLLOUT }, { .fd = signals_fd(), .events = POLLIN } };
        int count = poll(waits, ARRAY_SIZE(waits), remote->last_signal ? PATIENCE_MS : -1);
        if (count < 0 && errno != EINTR)
            return error_errno(err, -errno, "cannot wait to write the output");
        int r = count == 0 ? signal_outcome_check(remote, err) : 0;
        if (waits[1].revents)
            r = remote_relay_signals(remote, err);
        if (r < 0 || waits[0].revents || remote->has_ended)
            return r;
    }
}

static int outlet_write(struct remote *remote, struct outlet *outlet, struct reader bytes, struct error *err)
{
    /* A larger write to a pipe or a terminal could block, and signals would wait behind it. */
    struct stat status;
    size_t step = fstat(outlet->fd, &status) == 0 && S_ISREG(status.st_mode) ? bytes.left : PIPE_BUF;

    while (bytes.left > 0) {
        int r = await_room(remote, outlet->fd, err);
        if (r < 0 || remote->has_ended)
            return r;
        ssize_t written = write(outlet->fd, bytes.next, bytes.left < step ? bytes.left : step);
        if (written >= 0) {
            (void)reader_skip(&bytes, (size_t)written);
        } else if (errno == EPIPE) {
            outlet->is_broken = true;
            outlet->patience = deadline_in(PATIENCE_MS);
            remote->has_ended = remote->is_only_watched;
            return remote->is_only_watched ? 0 : signal_send(remote, SIGPIPE, err);
        } else if (errno != EINTR && errno != EAGAIN) {
            return error_errno(err, -errno, "cannot write the command's output");
        }
    }
    return 0;
}

static int outlet_take(struct remote *remote, struct outlet *outlet, const json_t *event, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer bytes = { 0 };
    const char *text = field_text(event, "data_base64");
    if (base64_decode(text, strlen(text), &bytes) < 0)
        return error_set(err, -EPROTO, "the server sent output that is not base64");

    if (outlet->take)
        return outlet->take(outlet->context, (struct span){ bytes.data, bytes.size }, err);
    if (outlet->is_broken)
        return deadline_passed(outlet->patience) ? abandon(remote, err) : 0;
    if (outlet->fd >= 0)
        return outlet_write(remote, outlet, reader_of(bytes.data, bytes.size), err);

    size_t room = OUTLET_KEPT_MAX_BYTES - outlet->kept.size;
    outlet->is_cut |= bytes.size > room;
    return buffer_append(&outlet->kept, bytes.data, bytes.size < room ? bytes.size : room) < 0 ? error_no_memory(err)
                                                                                               : 0;
}

int remote_take_event(struct remote *remote, const json_t *event, uint64_t id, struct error *err)
{
    if (id)
        remote->last_event_id = id;

    if (field_is(event, "type", "stdout"))
        return outlet_take(remote, &remote->out, event, err);
    if (field_is(event, "type", "stderr"))
        return outlet_take(remote, &remote->errors, event, err);
    if (field_is(event, "type", "error"))
        return refusal_of_event(event, err);

    if (field_is(event, "type", "command") &&
        session_id_parse(field_text(json_object_get(event, "command"), "process_id"), &remote->id) < 0)
        return error_set(err, -EPROTO, "the server sent no process ID");
    if (field_is(event, "type", "closed") && field_is(event, "reason", "revoked"))
        return error_refuse(err, ERROR_FORBIDDEN, "the session was revoked");
    if (field_is(event, "type", "resync_required") || field_flag(event, "output_truncated"))
        remote->output_was_lost = true;
    if (field_is(event, "type", "process_exited") && !remote->exit) {
        remote->exit = json_deep_copy(event);
        remote->has_ended = true;
    }
    return 0;
}

static json_t *kept_to_json(const struct outlet *outlet)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (base64_encode(outlet->kept.data, outlet->kept.size, &text) < 0)
        return NULL;
    return json_stringn((const char *)text.data, text.size);
}

static json_t *result_to_json(const struct remote *remote)
{
    return json_pack("{ss ss sO? sO? sO? so so sb}", "sandbox_id", remote->sandbox.text, "process_id", remote->id.text,
                     "exit_code", json_object_get(remote->exit, "exit_code"), "status",
                     json_object_get(remote->exit, "status"), "limit_hit", json_object_get(remote->exit, "limit_hit"),
                     "stdout_base64", kept_to_json(&remote->out), "stderr_base64", kept_to_json(&remote->errors),
                     "output_truncated", remote->output_was_lost || remote->out.is_cut || remote->errors.is_cut);
}

int remote_conclude(const struct remote *remote, struct error *err)
{
    if (remote->out.fd < 0 && remote->errors.fd < 0) {
        json_auto_t *result = result_to_json(remote);
        int r = print_json(result, err);
        if (r < 0)
            return r;
    }
    if (field_is(remote->exit, "limit_hit", "memory"))
        report("the command hit the sandbox's memory limit, and a process was killed; --memory sets the limit");
    if (field_is(remote->exit, "limit_hit", "processes"))
        report("the command hit the sandbox's limit on processes");
    if (field_is(remote->exit, "status", "timed_out"))
        report("the command timed out");

    if (remote->out.is_broken || remote->errors.is_broken)
        return signals_exit_code(SIGPIPE);
    if (!remote->exit && remote->last_signal)
        return signals_exit_code(remote->last_signal);
    if (remote->output_was_lost)
        return error_set(err, -ENODATA, "part of the output is lost: the sandbox no longer holds it");
    uint64_t code = field_number(remote->exit, "exit_code");
    return code > UINT8_MAX ? UINT8_MAX : (int)code;
}
