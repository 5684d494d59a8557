/* Start and Connect: a process's events as a stream. Hanging up leaves the process running. */
#include "services/api/core/output.h"
#include "services/api/e2b/control/sandbox_json.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/e2b/envd/process.h"
#include "services/api/e2b/failure.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/spec/command_spec.h"

#include <ctype.h>
#include <string.h>

struct events {
    struct http_exchange *http;
    struct output_reader *reader;
    bool has_terminal;
    struct output_batch first; /* Its `output` is NULL once it has been sent. */
};

static void clear_events(void *context)
{
    struct events *events = context;
    output_reader_freep(&events->reader);
}

/* Takes the reference to `fields`. */
static int append_event(struct buffer *out, const char *type, json_t *fields)
{
    return connect_append(out, json_pack("{s{so}}", "event", type, fields));
}

/* In Go's words, which clients match. */
static json_t *status_of(const Guest__Exit *exit)
{
    if (exit->status == GUEST__EXIT__STATUS__EXITED)
        return json_sprintf("exit status %u", exit->code);
    const char *name = exit->signal ? sigdescr_np((int)exit->signal) : NULL;
    if (!name)
        return json_sprintf("signal: signal %u", exit->signal);
    return json_sprintf("signal: %c%s", tolower((unsigned char)name[0]), name + 1);
}

static int append_exit(struct buffer *out, const Guest__Exit *exit)
{
    struct error err = { 0 };
    if (!exit || exit->status == GUEST__EXIT__STATUS__UNKNOWN) {
        error_format(&err, ERROR_INTERNAL, 0, "the sandbox stopped before the command had ended");
        return connect_append_end(out, &err);
    }
    if (exit->status == GUEST__EXIT__STATUS__TIMED_OUT) {
        error_format(&err, ERROR_TIMEOUT, 0, "the command was killed at its timeout");
        return connect_append_end(out, &err);
    }

    bool has_exited = exit->status == GUEST__EXIT__STATUS__EXITED;
    int code = has_exited ? (int)(exit->code & 0xff) : -1;
    CLEANUP(json_decrefp) json_t *status = status_of(exit);
    int r = append_event(out, "end",
                         json_pack("{si sb sO sO*}", "exitCode", code, "exited", has_exited, "status", status, "error",
                                   code ? status : NULL));
    return r < 0 ? r : connect_append_end(out, NULL);
}

/* Returns what a source should. */
static int append_batch(const struct events *events, const struct output_batch *batch, struct buffer *out)
{
    const Guest__Output *output = batch->output;
    struct reader data = reader_of(batch->data.data, batch->data.size);
    struct span bytes;
    for (size_t i = 0; i < output->n_chunks && reader_span(&data, output->chunks[i]->size_bytes, &bytes); i++) {
        const char *name = output->chunks[i]->is_stderr ? "stderr" : "stdout";
        if (append_event(out, "data",
                         json_pack("{so}", events->has_terminal ? "pty" : name, value_base64(bytes.data, bytes.size))) <
            0)
            return -ENOMEM;
    }
    return output->ended ? append_exit(out, output->exit) : 1;
}

static int next_frames(void *context, struct buffer *out)
{
    struct events *events = context;
    struct output_batch batch = { TAKE(events->first.output), events->first.data };
    if (batch.output) {
        int r = append_event(out, "start", json_pack("{so}", "pid", value_u64(batch.output->pid)));
        return r < 0 ? r : append_batch(events, &batch, out);
    }

    struct error err = { 0 };
    int r = output_reader_wait(events->reader, connect_keepalive_due(events->http), &batch, &err);
    if (r == -EINPROGRESS)
        return append_event(out, "keepalive", json_object()) < 0 ? -ENOMEM : 1;
    if (r == 0 && batch.output->gap)
        r = e2b_failure_set_code(&err, error_set(&err, -EIO, "the sandbox dropped part of the output"), "data_loss");
    return e2b_failure_explain(&err, r) < 0 ? connect_append_end(out, &err) : append_batch(events, &batch, out);
}

/* The first read is made here, so that a process that cannot be started is an error and not an event. */
static int reply_events(struct e2b_request *request, const struct output_options *options, bool has_terminal,
                        struct error *err)
{
    struct events *events = arena_alloc(&request->arena, 1, sizeof(*events));
    if (!events)
        return error_no_memory(err);
    *events = (struct events){ .http = request->http, .has_terminal = has_terminal };
    http_defer(request->http, clear_events, events);

    int r = output_reader_new(&request->guest, options, &events->reader, err);
    if (r == 0)
        r = output_reader_wait(events->reader, DEADLINE_NEVER, &events->first, err);
    return r < 0 ? r : connect_reply_stream(request->http, next_frames, events, err);
}

/* Joins `cmd` and `args` into the list that the native dialect has, which `config` then keeps. */
static int parse_argv(json_t *config, struct arena *arena, Guest__Command *command, struct error *err)
{
    const char *program = "";
    json_t *arguments = NULL;
    if (field_text(config, "process.cmd", SIZE_MAX, &program, err) < 0 ||
        field_array(config, "process.args", SIZE_MAX, &arguments, err) < 0)
        return -EINVAL;
    json_t *words = json_pack("[s]", program);
    if (json_object_set_new(config, "command", words) < 0 || (arguments && json_array_extend(words, arguments) < 0))
        return error_no_memory(err);
    return command_spec_argv(config, arena, command, err);
}

/* With each command, not once for the sandbox, so that a fork's child gets its own. */
static int add_variables(struct e2b_request *request, const struct e2b_id *sandbox,
                         const struct e2b_template_id *template, Guest__Command *command, struct error *err)
{
    const char *values[] = {
        [ENVD_SANDBOX] = "true", [ENVD_SANDBOX_ID] = sandbox->text, [ENVD_TEMPLATE_ID] = template->text
    };
    size_t count = ENVD_VARIABLE_COUNT + command->n_env;
    Guest__Variable *added = arena_alloc(&request->arena, ENVD_VARIABLE_COUNT, sizeof(*added));
    Guest__Variable **all = arena_alloc(&request->arena, count, sizeof(Guest__Variable *));
    if (!added || !all)
        return error_no_memory(err);
    for (size_t i = 0; i < ENVD_VARIABLE_COUNT; i++) {
        guest__variable__init(&added[i]);
        added[i].name = envd_variable_names[i];
        added[i].value = values[i];
        all[i] = &added[i];
    }
    for (size_t i = 0; i < command->n_env; i++)
        all[ENVD_VARIABLE_COUNT + i] = command->env[i];
    command->env = all;
    command->n_env = count;
    return 0;
}

int envd_process_start(struct e2b_request *request, struct error *err)
{
    const struct e2b_id sandbox = e2b_id_of(request->record->id);
    const struct e2b_template_id template = e2b_template_id_of(request->record);
    struct arena *arena = &request->arena;
    Guest__Command command = GUEST__COMMAND__INIT;
    json_t *config = NULL;
    bool opens_stdin = true;
    if (field_require(request->body, "process", err) < 0 || field_object(request->body, "process", &config, err) < 0 ||
        parse_argv(config, arena, &command, err) < 0 ||
        field_text(config, "process.cwd", COMMAND_CWD_MAX_BYTES, &command.cwd, err) < 0 ||
        command_spec_variables(config, "process.envs", arena, &command.n_env, &command.env, err) < 0 ||
        add_variables(request, &sandbox, &template, &command, err) < 0 ||
        field_flag(request->body, "stdin", &opens_stdin, err) < 0 ||
        envd_terminal_parse(request, &command.pty, err) < 0 ||
        connect_timeout_ms(request->http, &command.timeout_ms, err) < 0)
        return error_kind_code(err->kind);
    command.user = request->user;
    command.is_shell = command.pty != NULL;
    command.open_stdin = opens_stdin || command.pty;

    struct session_id stream = claim_session_id(&request->claim, "proc_");
    return reply_events(request, &(struct output_options){ .stream = stream.text, .spawn = &command },
                        command.pty != NULL, err);
}

/* From where the readers before have got to, so that a stream that was cut loses nothing. */
int envd_process_connect(struct e2b_request *request, struct error *err)
{
    struct envd_process process;
    int r = envd_process_find(request, request->body, true, &process, err);
    if (r < 0)
        return r;
    const struct output_options options = { .stream = process.stream.text, .from.offset = process.read_offset };
    return reply_events(request, &options, process.has_terminal, err);
}
