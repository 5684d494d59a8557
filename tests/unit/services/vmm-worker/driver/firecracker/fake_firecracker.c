#include "tests/unit/services/vmm-worker/driver/firecracker/fake_firecracker.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <assert.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/filter.h>
#include <linux/seccomp.h>

static char script_path[256];

static const char *option(char **argv, const char *name)
{
    while (strcmp(*argv, name) != 0)
        argv++;
    return argv[1];
}

static bool script_is(const char *text)
{
    CLEANUP(freep) char *script = NULL;
    return fs_read(script_path, 65536, &script, NULL) == 0 && strcmp(script, text) == 0;
}

static int listen_on(const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    text_copy(address.sun_path, sizeof address.sun_path, name);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 8) < 0)
        abort();
    return fd;
}

static void install_filter(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &allow }) < 0)
        abort();
}

/* The driver sends each request in one piece. */
static void read_request(int fd, char *line, size_t size)
{
    char request[2048] = "";
    if (read(fd, request, sizeof request - 1) <= 0)
        abort();
    const char *version = strstr(request, " HTTP/1.1\r\n");
    if (!version) {
        text_format(line, size, "%.*s", (int)strcspn(request, "\n"), request);
        return;
    }

    const char *body = text_after(strstr(request, "\r\n\r\n"), "\r\n\r\n");
    char length[64];
    text_format(length, sizeof length, "Content-Length: %zu\r\n", strlen(body));
    assert(!*body || strstr(request, length));
    text_format(line, size, "%.*s%s%s", (int)(version - request), request, *body ? " " : "", body);
    for (char *quote; (quote = strchr(line, '"'));)
        *quote = '\'';
}

static const char *usual_answer(const char *line)
{
    static unsigned connect_count;
    if (text_after(line, "CONNECT"))
        return ++connect_count > FAKE_CONNECTS_REFUSED ? "OK 1073741824\n" FAKE_GUEST_BYTES : "";
    if (text_after(line, "GET"))
        return "HTTP/1.1 200 \r\nContent-Length: 19\r\n\r\n{\"state\":\"Running\"}";
    if (text_after(line, "PUT /snapshot/create") && fs_write_existing("saved/memory", FAKE_MEMORY_BYTES) < 0)
        abort();
    return "HTTP/1.1 204 \r\nServer: Firecracker API\r\nConnection: keep-alive\r\n\r\n";
}

static void serve(int listener)
{
    CLEANUP(closep) int fd = accept(listener, NULL, NULL);
    char line[2048];
    read_request(fd, line, sizeof line);
    dprintf(STDOUT_FILENO, "%s\n", line);

    CLEANUP(freep) char *script = NULL;
    (void)fs_read(script_path, 65536, &script, NULL);
    char *scripted = script;
    const char *answer = script && text_after(line, strsep(&scripted, "\n")) ? scripted : usual_answer(line);
    if (strcmp(answer, FAKE_EXIT) == 0)
        _exit(1);
    if (strcmp(answer, FAKE_HANG) == 0)
        (void)take_fd(&fd);
    else
        (void)send(fd, answer, strlen(answer), MSG_NOSIGNAL);
}

int fake_firecracker_main(int argc, char **argv)
{
    if (argc == 2)
        return puts("Firecracker v1.15.1") < 0;

    const char *base = option(argv, "--chroot-base-dir");
    char root[256];
    text_format(script_path, sizeof script_path, "%s/" FAKE_SCRIPT_FILE, base);
    text_format(root, sizeof root, "%s/%s/%s/root", base, basename(option(argv, "--exec-file")), option(argv, "--id"));
    if (script_is(FAKE_BAD_JAILER) || chdir(root) < 0)
        _exit(1);
    dprintf(STDOUT_FILENO, "JAILED AS %s:%s\n", option(argv, "--uid"), option(argv, "--gid"));
    if (!script_is(FAKE_UNFILTERED))
        install_filter();

    struct pollfd listeners[] = { { listen_on(option(argv, "--api-sock")), POLLIN }, { listen_on("v.sock"), POLLIN } };
    while (poll(listeners, ARRAY_SIZE(listeners), -1) > 0)
        serve(listeners[listeners[0].revents ? 0 : 1].fd);
    return 1;
}
