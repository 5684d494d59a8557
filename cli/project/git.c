#include "cli/project/git.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#define ARGUMENTS_MAX 40

/* A hook's GIT_DIR or GIT_INDEX_FILE would turn git to another repository. */
static bool is_passed_on(const char *variable)
{
    return !text_after(variable, "LC_ALL=") && (!text_after(variable, "GIT_") || text_after(variable, "GIT_CONFIG_") ||
                                                text_after(variable, "GIT_CEILING_DIRECTORIES="));
}

static const char **environment_make(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    const char **kept = calloc(count + 2, sizeof *kept);
    if (!kept)
        return NULL;
    const char **next = kept;
    *next++ = "LC_ALL=C";
    for (size_t i = 0; i < count; i++)
        if (is_passed_on(environ[i]))
            *next++ = environ[i];
    return kept;
}

static void arguments_add(const char **argv, const char *const *more)
{
    while (*argv)
        argv++;
    while (*more)
        *argv++ = *more++;
}

static int spawn(struct git git, const char *const *arguments, const int streams[3], pid_t *pid)
{
    const char *argv[ARGUMENTS_MAX] = { "git", "-C", git.directory, "-c", "core.fsmonitor=false" };
    /* Whatever the user has configured, names are escaped, bytes stay as they are, and every alias of .git counts. */
    if (git.repository)
        arguments_add(argv, GIT_ARGUMENTS("--git-dir", git.repository->path, "-c", "core.quotePath=true", "-c",
                                          "core.attributesFile=/dev/null", "-c", "core.hooksPath=/dev/null", "-c",
                                          "core.protectHFS=true", "-c", "core.protectNTFS=true"));
    arguments_add(argv, arguments);

    CLEANUP(freep) const char **environment = environment_make();
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    bool is_ready = environment != NULL;
    for (int fd = STDIN_FILENO; is_ready && fd <= STDERR_FILENO; fd++)
        is_ready = (streams[fd] < 0 ? posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0)
                                    : posix_spawn_file_actions_adddup2(&actions, streams[fd], fd)) == 0;
    if (!is_ready)
        return -ENOMEM;
    /* If the caller left this signal ignored, there would be no status to wait for. */
    (void)signal(SIGCHLD, SIG_DFL);
    return -posix_spawnp(pid, "git", &actions, NULL, (char *const *)argv, (char *const *)environment);
}

int git_run(struct git git, const char *const *arguments, int in_fd, int out_fd, struct error *err)
{
    CLEANUP(closep) int complaints = -1;
    int r = scratch_bytes(NULL, 0, &complaints, err);
    if (r < 0)
        return r;
    if (in_fd >= 0 && lseek(in_fd, 0, SEEK_SET) < 0)
        return error_errno(err, -errno, "cannot rewind git's input");

    pid_t pid = 0;
    r = spawn(git, arguments, (const int[]){ in_fd, out_fd, complaints }, &pid);
    if (r == -ENOENT)
        return error_refuse(err, ERROR_PRECONDITION, "--copy and --patch need git on this host; install it");
    int status = 0;
    if (r < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, r < 0 ? r : -errno, "cannot run git");

    char said[400] = "";
    bool is_silent = pread(complaints, said, sizeof said - 1, 0) <= 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) <= (is_silent ? 1 : 0))
        return 0;
    if (WIFSIGNALED(status))
        return error_set(err, -EINTR, "git was ended by signal %d", WTERMSIG(status));
    return error_set(err, -ECHILD, "git failed: %.*s", (int)strcspn(said, "\n"), said);
}

int git_ask(struct git git, const char *const *arguments, int in_fd, struct buffer *out, struct error *err)
{
    CLEANUP(closep) int fd = -1;
    int r = scratch_bytes(NULL, 0, &fd, err);
    if (r == 0)
        r = git_run(git, arguments, in_fd, fd, err);
    return r < 0 ? r : scratch_read(fd, out, err);
}

int git_init(const struct scratch *scratch, const char *format, struct error *err)
{
    return git_run((struct git){ scratch->path, scratch },
                   GIT_ARGUMENTS("init", "--quiet", "--bare", "--template=", "--object-format", format), -1, -1, err);
}
