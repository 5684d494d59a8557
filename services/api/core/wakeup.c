#include "services/api/core/wakeup.h"

#include "lib/cleanup.h"

#include <poll.h>

int wakeup_wait_either(struct wakeup first, struct wakeup second, int client_fd, struct deadline until)
{
    struct deadline due = deadline_earlier(first.at, second.at);
    struct pollfd fds[] = { { client_fd, POLLRDHUP }, { first.fd, POLLIN }, { second.fd, POLLIN } };
    for (;;) {
        if (poll(fds, ARRAY_SIZE(fds), deadline_left_ms(deadline_earlier(due, until))) < 0 && errno != EINTR)
            return -errno;
        if (fds[0].revents)
            return -ECONNRESET;
        if (fds[1].revents || fds[2].revents || deadline_passed(due))
            return 0;
        if (deadline_passed(until))
            return -ETIMEDOUT;
    }
}

int wakeup_wait(struct wakeup wakeup, int client_fd, struct deadline until)
{
    return wakeup_wait_either(wakeup, WAKEUP_NEVER, client_fd, until);
}

bool wakeup_client_has_left(int client_fd)
{
    return wakeup_wait(WAKEUP_NEVER, client_fd, deadline_in(0)) != -ETIMEDOUT;
}

int wakeup_failed(struct error *err, int code)
{
    if (code != -ECONNRESET)
        return error_errno(err, code, "cannot wait for the sandbox");
    error_format(err, ERROR_INVALID, 0, "the client closed its side of the connection before the reply");
    return code;
}
