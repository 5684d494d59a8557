/* The tools that run commands. Their output is retained in the sandbox, so what is cut can be read later. */
#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/sandbox.h"
#include "cli/mcp/call.h"
#include "cli/mcp/excerpt.h"
#include "cli/process/stream.h"
#include "lib/cleanup.h"

#include <inttypes.h>
#include <signal.h>

#define SHELL_SCRIPT "command -v bash >/dev/null && exec bash -c \"$0\"; exec sh -c \"$0\""

/* Of an output of any length, the bytes from `offset` on and the last ones, `room` of each at most. */
struct window {
    const char *name;
    uint64_t offset;
    size_t room;
    uint64_t total_bytes;
    struct buffer head, tail;
};

struct watch {
    struct remote remote;
    struct window out, errors;
};

static int window_take(void *context, struct span bytes, struct error *err)
{
    struct window *window = context;
    struct reader in = reader_of(bytes.data, bytes.size);
    struct span wanted = { 0 };
    size_t room = window->room - window->head.size;
    if (window->total_bytes >= window->offset || reader_skip(&in, window->offset - window->total_bytes))
        (void)reader_span(&in, in.left < room ? in.left : room, &wanted);
    window->total_bytes += bytes.size;

    if (buffer_append(&window->head, wanted.data, wanted.size) < 0 ||
        buffer_append(&window->tail, bytes.data, bytes.size) < 0)
        return error_no_memory(err);
    if (window->tail.size > window->room)
        buffer_consume(&window->tail, window->tail.size - window->room);
    return 0;
}

static struct span span_of(const struct buffer *buffer)
{
    return (struct span){ buffer->data, buffer->size };
}

static int watch_init(struct watch *watch, const struct call *call, struct error *err)
{
    watch->out = (struct window){ .name = "stdout",
                                  .offset = field_number(call->arguments, "offset"),
                                  .room = call->estate->output_max_bytes + CHARACTER_MAX_BYTES };
    watch->errors = watch->out;
    watch->errors.name = "stderr";
    int r = remote_init(&watch->remote, call->client, call->sandbox, true, err);
    watch->remote.out = (struct outlet){ .take = window_take, .context = &watch->out };
    watch->remote.errors = (struct outlet){ .take = window_take, .context = &watch->errors };
    return r;
}

static void watch_clear(struct watch *watch)
{
    remote_clear(&watch->remote);
    buffer_clear(&watch->out.head);
    buffer_clear(&watch->out.tail);
    buffer_clear(&watch->errors.head);
    buffer_clear(&watch->errors.tail);
}

static void outcome_say(struct call *call, const struct remote *remote)
{
    const json_t *exit = remote->exit;
    if (!exit)
        call_say(call, "Still running.");
    else
        call_say(call, "Exit code %" PRIu64 ".", field_number(exit, "exit_code"));
    if (field_is(exit, "status", "timed_out"))
        call_say(call, " It timed out and was killed: raise timeout_seconds, or use background.");
    if (field_is(exit, "status", "signaled"))
        call_say(call, " Signal %" PRIu64 " ended it.", field_number(exit, "signal"));
    if (*field_text(exit, "limit_hit"))
        call_say(call, " It hit the sandbox's limit on %s.", field_text(exit, "limit_hit"));
    if (remote->output_was_lost)
        call_say(call, " The oldest output is no longer kept, and offsets count from what is left.");
}

static void ends_show(struct call *call, const struct remote *remote, const struct window *window, size_t max_bytes)
{
    if (window->total_bytes == 0)
        return;
    call_say(call, "\n--- %s ---\n", window->name);
    struct span head = excerpt_head(span_of(&window->head), max_bytes);
    if (head.size == window->total_bytes) {
        call_show(call, head);
        return;
    }

    head = excerpt_head(head, max_bytes / 2);
    struct span tail = excerpt_tail(span_of(&window->tail), max_bytes / 2);
    call_show(call, head);
    call_say(call,
             "\n[Cut: %" PRIu64 " of %" PRIu64 " bytes. For them, call read_output with process %s, stream %s "
             "and offset %zu.]\n",
             window->total_bytes - head.size - tail.size, window->total_bytes, remote->id.text, window->name,
             head.size);
    call_show(call, tail);
}

/* One output may use what the other leaves of its half. */
static size_t share_beside(const struct window *other, size_t max_bytes)
{
    size_t size = excerpt_size(span_of(&other->head));
    return max_bytes - (size < max_bytes / 2 ? size : max_bytes / 2);
}

static int background_start(struct call *call, json_t *request, struct error *err)
{
    if (*field_text(call->arguments, "stdin"))
        return error_refuse(err, ERROR_INVALID,
                            "\"stdin\" does not go with \"background\"; use write_file, and redirect from that file");
    struct session_id process;
    int r = json_object_set_new(request, "start", json_true()) < 0
                ? error_no_memory(err)
                : sandbox_call_session(call->client, call->sandbox, "commands", request, &process, err);
    if (r == 0)
        call_say(call, "Started %s. Follow it with read_output, and end it with kill_command.", process.text);
    return r;
}

int tool_run_command(struct call *call, struct error *err)
{
    json_auto_t *request =
        json_pack("{s[ssss] so sb}", "command", "sh", "-c", SHELL_SCRIPT, field_text(call->arguments, "command"), "cwd",
                  call_path(call, "cwd"), "retain", true);
    if (field_flag(call->arguments, "background"))
        return background_start(call, request, err);
    if (json_object_set_new(request, "timeout",
                            json_sprintf("%" PRIu64 "s", field_number(call->arguments, "timeout_seconds"))) < 0)
        return error_no_memory(err);

    const json_t *input = json_object_get(call->arguments, "stdin");
    CLEANUP(closep) int input_fd = -1;
    CLEANUP(watch_clear) struct watch watch = { 0 };
    int r = watch_init(&watch, call, err);
    watch.remote.is_expendable = true;
    if (r == 0 && input)
        r = scratch_bytes(json_string_value(input), json_string_length(input), &input_fd, err);
    if (r == 0)
        r = stream_run_command(call->client, &watch.remote, request, input_fd, err);
    if (r < 0)
        return r;
    if (!watch.remote.exit)
        return error_set(err, -EINTR, "the call was interrupted, and the command killed");

    size_t max_bytes = call->estate->output_max_bytes;
    outcome_say(call, &watch.remote);
    ends_show(call, &watch.remote, &watch.out, share_beside(&watch.errors, max_bytes));
    ends_show(call, &watch.remote, &watch.errors, share_beside(&watch.out, max_bytes));
    return 0;
}

static int process_parse(const struct call *call, struct session_id *out, struct error *err)
{
    if (session_id_parse(field_text(call->arguments, "process"), out) < 0)
        return error_refuse(err, ERROR_INVALID, "\"process\" must be an ID from run_command, which starts with proc_");
    return 0;
}

int tool_read_output(struct call *call, struct error *err)
{
    CLEANUP(watch_clear) struct watch watch = { 0 };
    int r = watch_init(&watch, call, err);
    if (r == 0)
        r = process_parse(call, &watch.remote.id, err);
    if (r == 0)
        r = stream_read_output(call->client, &watch.remote, field_flag(call->arguments, "wait"), err);
    if (r < 0)
        return r;

    const struct window *window = field_is(call->arguments, "stream", "stderr") ? &watch.errors : &watch.out;
    struct span shown = excerpt_head(span_of(&window->head), call->estate->output_max_bytes);
    outcome_say(call, &watch.remote);
    call_say(call, " stdout has %" PRIu64 " bytes, and stderr %" PRIu64 ".\n--- %s ---\n", watch.out.total_bytes,
             watch.errors.total_bytes, window->name);
    call_show(call, shown);
    uint64_t end = window->offset + shown.size;
    if (end < window->total_bytes)
        call_say(call, "\n[Cut: %" PRIu64 " more bytes. Call again with offset %" PRIu64 ".]",
                 window->total_bytes - end, end);
    return 0;
}

int tool_kill_command(struct call *call, struct error *err)
{
    struct session_id process;
    int r = process_parse(call, &process, err);
    call_say(call, "Killed it, if it was running.");
    return r < 0 ? r : remote_signal(call->client, call->sandbox, process, SIGKILL, err);
}
