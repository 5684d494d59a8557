/* How work that is under way is waited for, alone or in a poll() beside other things. */
#pragma once

#include "lib/deadline.h"

/* Step the work again once `fd` is readable or `at` has passed. `fd` may be -1, and both change at each step. */
struct wakeup {
    int fd;
    struct deadline at;
};

/* Returns 0 when it is time to step, -ETIMEDOUT at `until`, or -ECONNRESET once the peer of the socket `client_fd`
 * (which may be -1) has hung up. */
int wakeup_wait(struct wakeup wakeup, int client_fd, struct deadline until);
