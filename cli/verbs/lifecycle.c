#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/output/print.h"
#include "cli/process/remote.h"
#include "cli/verbs/each.h"
#include "cli/verbs/verbs.h"
#include "lib/text.h"

#include <signal.h>
#include <string.h>

static const struct command_option option_force = { "force", 'f', .help = "A sandbox that does not exist is no error" };
static const struct command_option option_process = { "process", 'p', OPTION_TEXT, "PROCESS",
                                                      "Kill this process, and leave the sandbox running" };
static const struct command_option option_signal = { "signal", 's', OPTION_TEXT, "SIGNAL",
                                                     "The signal for --process (default: KILL)" };

static int done_print(const struct visit *visit, const json_t *result, struct error *err)
{
    if (arguments_has(visit->args, &option_json))
        return print_json(result, err);
    print_line("%s", visit->operand);
    return 0;
}

static int act(const struct visit *visit, struct error *err)
{
    json_auto_t *operation = NULL;
    int r = sandbox_call_act(visit->client, visit->id, visit->args->command->data, &operation, err);
    return r < 0 ? r : done_print(visit, operation, err);
}

static int run_action(const struct arguments *args, struct error *err)
{
    return each_sandbox(args, arguments_has(args, &option_force), act, err);
}

static int signal_parse(const char *text, struct error *err)
{
    uint64_t number = 0;
    if (text_to_u64(text, NSIG - 1, &number) == 0 && number > 0)
        return (int)number;
    const char *name = strncasecmp(text, "SIG", strlen("SIG")) == 0 ? text + strlen("SIG") : text;
    for (int i = 1; i < NSIG; i++)
        if (sigabbrev_np(i) && strcasecmp(sigabbrev_np(i), name) == 0)
            return i;
    return usage_refuse(err, "--signal takes a name such as TERM, or a number, not \"%s\"", text);
}

static int process_kill(const struct visit *visit, struct error *err)
{
    int number = signal_parse(arguments_text(visit->args, &option_signal, "KILL"), err);
    if (number < 0)
        return number;
    struct session_id process;
    int r = lookup_process(visit->client, visit->id, arguments_text(visit->args, &option_process, ""), &process, err);
    if (r == 0)
        r = remote_signal(visit->client, visit->id, process, number, err);
    if (r < 0)
        return r;
    json_auto_t *result =
        json_pack("{sssssi}", "sandbox_id", visit->id.text, "process_id", process.text, "signal", number);
    return done_print(visit, result, err);
}

static int run_kill(const struct arguments *args, struct error *err)
{
    if (arguments_has(args, &option_process))
        return each_sandbox(args, false, process_kill, err);
    if (arguments_has(args, &option_signal))
        return usage_refuse(err, "--signal needs --process; `berth ps SANDBOX` lists the processes");
    return run_action(args, err);
}

#define ON_SANDBOXES .operands = "SANDBOX...", .operands_min = 1, .operands_max = OPERANDS_UNLIMITED
#define ACTION(suffix, doing) (&(const struct sandbox_action){ "POST", suffix, doing })

const struct command command_pause = {
    .name = "pause",
    ON_SANDBOXES,
    .summary = "Freeze sandboxes, keeping their memory on the host",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_action,
    .data = ACTION(":pause", "Pausing the sandbox"),
};

const struct command command_suspend = {
    .name = "suspend",
    ON_SANDBOXES,
    .summary = "Save sandboxes to disk, and free their memory",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_action,
    .data = ACTION(":suspend", "Suspending the sandbox"),
};

const struct command command_wake = {
    .name = "wake",
    .alias = "unpause",
    ON_SANDBOXES,
    .summary = "Continue paused or suspended sandboxes",
    .description = "Their processes carry on. A command, a copy or a connection wakes a sandbox too.",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_action,
    .data = ACTION(":wake", "Waking the sandbox"),
};

const struct command command_stop = {
    .name = "stop",
    ON_SANDBOXES,
    .summary = "Shut sandboxes down, keeping their disks",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_action,
    .data = ACTION(":stop", "Stopping the sandbox"),
};

const struct command command_start = {
    .name = "start",
    ON_SANDBOXES,
    .summary = "Boot stopped sandboxes",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_action,
    .data = ACTION(":start", "Starting the sandbox"),
};

const struct command command_kill = {
    .name = "kill",
    ON_SANDBOXES,
    .summary = "Stop sandboxes at once, or signal one process",
    .description = "It is like cutting the power: what a sandbox had not yet written to its disk is lost.",
    .options = COMMAND_OPTIONS(&option_process, &option_signal, &option_json),
    .run = run_kill,
    .data = ACTION(":kill", "Killing the sandbox"),
};

const struct command command_rm = {
    .name = "rm",
    .alias = "delete",
    ON_SANDBOXES,
    .summary = "Delete sandboxes and their disks, running or not",
    .options = COMMAND_OPTIONS(&option_force, &option_json),
    .run = run_action,
    .data = &sandbox_action_delete,
};
