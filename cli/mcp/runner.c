#include "cli/mcp/runner.h"

#include "cli/mcp/call.h"
#include "cli/mcp/protocol.h"
#include "cli/signals.h"
#include "lib/cleanup.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

static int child_run(const struct estate *estate, const struct tool *tool, json_t *arguments, int result_fd)
{
    /* The protocol's streams are the server's alone, and so are the signals for its process group. */
    CLEANUP(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 || setsid() < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGTERM) < 0)
        return EXIT_FAILURE;
    (void)signal(SIGTERM, SIG_DFL);
    if (tool->effect != TOOL_READS && signals_catch(&(struct error){ 0 }) < 0)
        return EXIT_FAILURE;
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);

    json_auto_t *result = call_run(estate, tool, arguments);
    return json_dumpfd(result, result_fd, JSON_COMPACT) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int runner_start(struct runner *runner, const struct estate *estate, const struct tool *tool, struct message *request,
                 struct error *err)
{
    CLEANUP(closep) int result_fd = -1;
    int r = scratch_bytes(NULL, 0, &result_fd, err);
    if (r < 0)
        return r;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, -errno, "cannot start a process for the call");
    if (pid == 0)
        _exit(child_run(estate, tool, json_object_get(request->params, "arguments"), result_fd));

    *runner = (struct runner){ .pid = pid, .request = *request, .result_fd = take_fd(&result_fd) };
    *request = (struct message){ 0 };
    return 0;
}

void runner_cancel(struct runner *runner)
{
    /* A second signal would end it at once. */
    if (!runner->is_cancelled)
        (void)kill(runner->pid, SIGTERM);
    runner->is_cancelled = true;
}

static json_t *result_read(int fd)
{
    struct error err = { 0 };
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    json_t *result = scratch_read(fd, &text, &err) < 0 ? NULL : json_loadb((char *)text.data, text.size, 0, NULL);
    (void)error_set(&err, -ECHILD, "the call ended without a result, and may or may not have acted");
    return result ? result : call_failure(&err);
}

json_t *runner_finish(struct runner *runner)
{
    json_t *reply = runner->is_cancelled ? NULL : protocol_reply(&runner->request, result_read(runner->result_fd));
    message_clear(&runner->request);
    closep(&runner->result_fd);
    runner->pid = 0;
    return reply;
}
