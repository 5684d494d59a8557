/* run, exec and shell: three ways to one command. */
#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/network/refusals.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/process/attach.h"
#include "cli/process/stream.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "cli/verbs/create.h"
#include "cli/verbs/request.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#include <sys/stat.h>

static const struct command_option option_interactive = { "interactive", 'i', .help = "Pass input on (always done)" };
static const struct command_option option_tty = { "tty", 't', .help = "Give the command a terminal" };
static const struct command_option option_detach = { "detach", 'd', .help = "Leave it running; see `berth logs`" };
static const struct command_option option_keep = { "keep", .help = "Keep the sandbox afterwards" };
static const struct command_option option_rm = { "rm", .help = "Delete the sandbox afterwards (the default)" };

#define PROCESS_OPTIONS                                                                                                \
    &option_env, &option_workdir, &option_user, &option_timeout, &option_interactive, &option_tty, &option_detach

struct job {
    enum { JOB_PIPES, JOB_TERMINAL, JOB_SHELL, JOB_DETACHED } kind;
    bool as_json;
    bool makes_sandbox;
    json_t *request;
    struct client *client;
    struct sandbox_id sandbox;
};

static void job_clear(struct job *job)
{
    json_decref(job->request);
    client_freep(&job->client);
}

static int options_check(const struct arguments *args, struct error *err)
{
    static const struct command_option *const exclusive[][2] = {
        { &option_detach, &option_tty },
        { &option_json, &option_tty },
        { &option_rm, &option_keep },
        { &option_rm, &option_detach },
    };
    for (size_t i = 0; i < ARRAY_SIZE(exclusive); i++)
        if (arguments_has(args, exclusive[i][0]) && arguments_has(args, exclusive[i][1]))
            return error_refuse(err, ERROR_INVALID, "--%s cannot be used with --%s", exclusive[i][0]->name,
                                exclusive[i][1]->name);
    return 0;
}

static int job_init(struct job *job, const struct arguments *args, const char *const *argv, struct error *err)
{
    job->as_json = arguments_has(args, &option_json);
    if (arguments_has(args, &option_tty))
        job->kind = JOB_TERMINAL;
    if (arguments_has(args, &option_detach))
        job->kind = JOB_DETACHED;

    int r = options_check(args, err);
    if (r == 0)
        r = request_for_command(args, argv, &job->request, err);
    return r < 0 ? r : client_open(&job->client, err);
}

static int job_detach(struct job *job, struct error *err)
{
    if (json_object_update_new(job->request, json_pack("{sbsb}", "start", true, "retain", true)) < 0)
        return error_no_memory(err);
    struct session_id process;
    int r = sandbox_call_session(job->client, job->sandbox, "commands", job->request, &process, err);
    if (r < 0)
        return r;

    if (job->as_json) {
        json_auto_t *ids = json_pack("{ssss}", "sandbox_id", job->sandbox.text, "process_id", process.text);
        return print_json(ids, err);
    }
    puts(job->makes_sandbox ? job->sandbox.text : process.text);
    return 0;
}

static int job_attach(struct job *job, struct remote *remote, struct error *err)
{
    bool is_shell = job->kind == JOB_SHELL;
    json_t *terminal = is_shell ? json_pack("{so}", "size", terminal_size())
                                : json_pack("{sosb}", "pty", terminal_size(), "stdin", true);
    json_auto_t *variables = json_pack("{ss}", "TERM", terminal_type());
    if (json_object_update_new(job->request, terminal) < 0 ||
        json_object_update_missing(json_object_get(job->request, "env"), variables) < 0)
        return error_no_memory(err);

    int r = sandbox_call_session(job->client, job->sandbox, is_shell ? "terminal-sessions" : "commands", job->request,
                                 &remote->id, err);
    return r < 0 ? r : attach_terminal(job->client, remote, err);
}

/* Passing on an input that is known to be empty would cost a request. */
static bool stdin_is_null(void)
{
    struct stat input;
    struct stat null;
    return fstat(STDIN_FILENO, &input) == 0 && stat("/dev/null", &null) == 0 && S_ISCHR(input.st_mode) &&
           input.st_rdev == null.st_rdev;
}

/* Whatever the first symptom was, a sandbox that has failed or gone is the cause. */
static void failure_diagnose(const struct job *job, struct error *err)
{
    json_auto_t *sandbox = NULL;
    if (!job->client->was_reached || sandbox_call_get(job->client, job->sandbox, &sandbox, &(struct error){ 0 }) < 0)
        return;
    const json_t *failure = sandbox_json_failure(sandbox);
    if (failure)
        (void)error_refuse(err, ERROR_CONFLICT, "the sandbox has failed (%s): %s", field_text(failure, "reason"),
                           field_text(failure, "message"));
    /* A recovery ends every process, which shows as a conflict or as a process that is not found. */
    const json_t *recovery = json_object_get(sandbox, "recovery");
    if (!failure && json_is_object(recovery) && (err->kind == ERROR_CONFLICT || err->kind == ERROR_NOT_FOUND))
        error_prefix(err, "the sandbox crashed %s (%s)", cell_age(recovery, "recovered_at").text,
                     field_text(recovery, "reason"));
}

static int job_run(struct job *job, struct error *err)
{
    if (job->kind == JOB_DETACHED)
        return job_detach(job, err);

    CLEANUP(remote_clear) struct remote remote = { 0 };
    int r = signals_catch(err);
    if (r == 0)
        r = remote_init(&remote, job->client, job->sandbox, job->as_json, err);
    if (r < 0)
        return r;

    r = job->kind == JOB_PIPES
            ? stream_run_command(job->client, &remote, job->request, stdin_is_null() ? -1 : STDIN_FILENO, err)
            : job_attach(job, &remote, err);
    if (r < 0) {
        failure_diagnose(job, err);
        return r;
    }
    return remote_conclude(&remote, err);
}

/* A sandbox that stays behind is a failure, even after a command that succeeded. */
static int sandbox_discard(const struct job *job, int result)
{
    struct error err = { 0 };
    if (sandbox_call_act(job->client, job->sandbox, &sandbox_action_delete, NULL, &err) == 0 ||
        err.kind == ERROR_NOT_FOUND)
        return result;
    report("cannot delete the sandbox (try `berth rm %s`): %s", job->sandbox.text, err.message);
    return result == 0 ? EXIT_BERTH_FAILED : result;
}

static int run_run(const struct arguments *args, struct error *err)
{
    CLEANUP(job_clear) struct job job = { .makes_sandbox = true };
    bool keeps = arguments_has(args, &option_keep);
    bool detaches = arguments_has(args, &option_detach);
    struct folder folder = FOLDER_UNKNOWN;
    int r = job_init(&job, args, args->operands, err);
    if (r == 0)
        r = signals_catch(err);
    if (r == 0)
        r = create_from_arguments(job.client, args, !keeps && !detaches, &folder, &job.sandbox, err);
    if (r != 0)
        return r;
    /* The command starts in the copy. */
    if (*folder.name && !arguments_has(args, &option_workdir))
        (void)json_object_set_new(job.request, "cwd", json_sprintf("~/%s", folder.name));

    /* A signal during the create has waited, for we could not have deleted what we could not name. */
    int early_signal = signals_take();
    r = early_signal ? signals_exit_code(early_signal) : job_run(&job, err);
    if (detaches && r == 0)
        return 0;
    refusals_report(job.client, job.sandbox);
    if (!keeps)
        return sandbox_discard(&job, r);
    if (!job.as_json)
        report("kept the sandbox %s", job.sandbox.text);
    return r;
}

static int run_exec(const struct arguments *args, struct error *err)
{
    CLEANUP(job_clear) struct job job = { 0 };
    int r = job_init(&job, args, args->operands + 1, err);
    if (r == 0)
        r = lookup_sandbox(job.client, args->operands[0], &job.sandbox, err);
    return r < 0 ? r : job_run(&job, err);
}

static int run_shell(const struct arguments *args, struct error *err)
{
    static const char *const shell[] = { "/bin/sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l",
                                         NULL };
    bool has_terminal = isatty(STDIN_FILENO) && !arguments_has(args, &option_json);
    CLEANUP(job_clear) struct job job = { .kind = has_terminal ? JOB_SHELL : JOB_PIPES };
    int r = job_init(&job, args, shell, err);
    if (r == 0)
        r = lookup_sandbox(job.client, args->operands[0], &job.sandbox, err);
    return r < 0 ? r : job_run(&job, err);
}

const struct command command_run = {
    .name = "run",
    .operands = "[--] COMMAND [ARGUMENT...]",
    .summary = "Run a command in a new sandbox, then delete the sandbox",
    .description = "Input, output, signals and the exit code behave as if the command were local. Berth's own failures "
                   "exit with 125. With --detach the sandbox is kept, and its ID is printed. With --copy the command "
                   "starts in the copy.",
    .options = COMMAND_OPTIONS(PROCESS_OPTIONS, SANDBOX_OPTIONS, &option_copy, &option_keep, &option_rm, &option_json),
    .operands_min = 1,
    .operands_max = OPERANDS_UNLIMITED,
    .program_operand = 1,
    .run = run_run,
};

const struct command command_exec = {
    .name = "exec",
    .operands = "SANDBOX [--] COMMAND [ARGUMENT...]",
    .summary = "Run a command in a sandbox",
    .description = "Input, output, signals and the exit code behave as if the command were local. Berth's own failures "
                   "exit with 125. With --detach the process's ID is printed, and its output and exit code are kept "
                   "for as long as the sandbox.",
    .options = COMMAND_OPTIONS(PROCESS_OPTIONS, &option_json),
    .operands_min = 2,
    .operands_max = OPERANDS_UNLIMITED,
    .program_operand = 2,
    .run = run_exec,
};

const struct command command_shell = {
    .name = "shell",
    .operands = "SANDBOX",
    .summary = "Open a login shell in a sandbox",
    .description = "The shell is bash, or else sh. If standard input is not a terminal, the shell reads its commands "
                   "from it.",
    .options = COMMAND_OPTIONS(&option_env, &option_workdir, &option_user, &option_json),
    .operands_min = 1,
    .operands_max = 1,
    .program_operand = 2,
    .run = run_shell,
};
