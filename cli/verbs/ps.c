/* ps and logs: the commands in a sandbox, and what they wrote. */
#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/output/print.h"
#include "cli/process/stream.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#include <inttypes.h>

#define COMMAND_SHOWN_BYTES 80

static const struct command_option option_all = { "all", 'a', .help = "Also list those that have ended" };
static const struct command_option option_follow = { "follow", 'f', .help = "Go on until the process ends" };

static struct cell cell_status(const json_t *process, const char *key)
{
    if (!json_is_integer(json_object_get(process, "exit_code")))
        return (struct cell){ "running" };
    const char *limit = field_text(process, "limit_hit");
    return cell_format("%s (%" PRIu64 ")%s%s", field_text(process, key), field_number(process, "exit_code"),
                       *limit ? ", out of " : "", limit);
}

static struct cell cell_command(const json_t *process, const char *key)
{
    const json_t *argv = json_object_get(process, key);
    struct cell line = { "" };
    for (size_t i = 0; json_is_string(json_array_get(argv, i)); i++)
        line = cell_format("%s%s%s", line.text, i ? " " : "", json_string_value(json_array_get(argv, i)));
    return cell_shorten(line, COMMAND_SHOWN_BYTES);
}

static const struct column columns[] = {
    { "PROCESS", "process_id" },
    { "PID", "pid", cell_number },
    { "USER", "user" },
    { "STARTED", "started_at", cell_age },
    { "STATUS", "exit_status", cell_status },
    { "COMMAND", "command", cell_command },
    { 0 },
};

static int run_ps(const struct arguments *args, struct error *err)
{
    if (args->operand_count == 0)
        return command_ls.run(args, err);

    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *processes = NULL;
    struct sandbox_id sandbox;
    int r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r == 0)
        r = lookup_processes(client, sandbox, arguments_has(args, &option_all), &processes, err);
    return r < 0 ? r : print_list(args, columns, processes, err);
}

static int run_logs(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    CLEANUP(remote_clear) struct remote remote = { 0 };
    struct sandbox_id sandbox;
    bool as_json = arguments_has(args, &option_json);

    int r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r == 0)
        r = remote_init(&remote, client, sandbox, as_json, err);
    if (r == 0)
        r = lookup_process(client, sandbox, args->operands[1], &remote.id, err);
    if (r == 0)
        r = stream_read_output(client, &remote, arguments_has(args, &option_follow), err);
    if (r == 0)
        r = remote_conclude(&remote, err);
    /* The process's exit code is not ours. */
    return r < 0 ? r : 0;
}

const struct command command_ps = {
    .name = "ps",
    .operands = "[SANDBOX]",
    .summary = "List the commands that run in a sandbox",
    .description = "With no sandbox it lists the sandboxes, as `berth ls` does.",
    .options = COMMAND_OPTIONS(&option_all, &option_quiet, &option_json),
    .operands_max = 1,
    .run = run_ps,
};

const struct command command_logs = {
    .name = "logs",
    .operands = "SANDBOX [PROCESS]",
    .summary = "Print the output of a detached command",
    .description = "PROCESS is a unique part of its ID; the default is the newest detached one. `berth ps -a` shows "
                   "its exit code.",
    .options = COMMAND_OPTIONS(&option_follow, &option_json),
    .operands_min = 1,
    .operands_max = 2,
    .run = run_logs,
};
