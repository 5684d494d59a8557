#include "unpack/fetch.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PIPE_BYTES (1 << 20)
#define READ_BYTES ((size_t)64 * 1024)
#define CURL_HTTP_ERROR 22
#define CURL_WRITE_ERROR 23

int fetch_start(struct fetch *fetch, const char *url, bool allows_http, const char *const *options, struct error *err)
{
    const char *protocols = allows_http ? "=https,http" : "=https";
    // clang-format off
    const char *argv[24 + FETCH_OPTIONS_MAX] = {
        "curl", "--silent", "--globoff", "--location", "--max-redirs", "8",
        "--proto", protocols, "--proto-redir", protocols,
        "--connect-timeout", "60", "--speed-limit", "1", "--speed-time", "120",
        "--write-out", "%{stderr}%{http_code}\n%{num_redirects}\n%header{www-authenticate}\n%{errormsg}",
        "--url", url,
    };
    // clang-format on
    size_t count = 0;
    while (argv[count])
        count++;
    while (*options)
        argv[count++] = *options++;

    int ends[2];
    fetch_clear(fetch);
    fetch->report_fd = memfd_create("curl", MFD_CLOEXEC);
    if (fetch->report_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, -errno, "cannot start curl");
    fetch->body_fd = ends[0];
    (void)fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (code == 0)
        code = posix_spawn_file_actions_adddup2(&actions, fetch->report_fd, STDERR_FILENO);
    if (code == 0)
        code = posix_spawnp(&fetch->pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    closep(&ends[1]);
    return code ? error_errno(err, -code, "cannot start curl") : 0;
}

/* Returns curl's exit code. */
static int reap(struct fetch *fetch)
{
    int status = 0;
    closep(&fetch->body_fd);
    if (fetch->pid > 0)
        (void)waitpid(fetch->pid, &status, 0);
    fetch->pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : CURL_WRITE_ERROR;
}

int fetch_finish(struct fetch *fetch, struct error *err)
{
    int code = reap(fetch);
    char report[2 * sizeof(fetch->challenge)] = "";
    if (pread(fetch->report_fd, report, sizeof(report) - 1, 0) < 0)
        return error_errno(err, -errno, "cannot read what curl said");

    char *rest = report;
    uint64_t status = 0;
    (void)text_to_u64(strsep(&rest, "\n"), 999, &status);
    fetch->status = (unsigned)status;
    fetch->was_redirected = !rest || strcmp(strsep(&rest, "\n"), "0") != 0;
    (void)text_copy(fetch->challenge, sizeof(fetch->challenge), rest ? strsep(&rest, "\n") : "");
    if (code == 0 || code == CURL_HTTP_ERROR || code == CURL_WRITE_ERROR)
        return 0;
    return error_set(err, -EIO, "%s", rest ? rest : "curl failed");
}

void fetch_clear(struct fetch *fetch)
{
    (void)reap(fetch);
    closep(&fetch->report_fd);
}

int read_document(int fd, size_t max_bytes, struct buffer *out, struct error *err)
{
    buffer_clear(out);
    for (;;) {
        uint8_t *room = buffer_reserve(out, READ_BYTES);
        if (!room)
            return error_no_memory(err);
        ssize_t size = read(fd, room, READ_BYTES);
        if (size <= 0)
            return size < 0 ? error_errno(err, -errno, "cannot read a document") : 0;
        buffer_commit(out, (size_t)size);
        if (out->size > max_bytes)
            return error_set(err, -EFBIG, "a document is larger than %zu bytes", max_bytes);
    }
}
