/* How work that is under way is waited for, alone or in a poll() beside other things. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"

/* Step the work again once `fd` is readable or `at` has passed. `fd` may be -1, and both change at each step. */
struct wakeup {
    int fd;
    struct deadline at;
};

/* Returns 0 when it is time to step, -ETIMEDOUT at `until`, or -ECONNRESET once the peer of the socket `client_fd`
 * (which may be -1) has hung up. */
int wakeup_wait(struct wakeup wakeup, int client_fd, struct deadline until);

/* The same for whichever of two comes first. */
int wakeup_wait_either(struct wakeup first, struct wakeup second, int client_fd, struct deadline until);

#define DEADLINE_NEVER ((struct deadline){ UINT64_MAX })
#define WAKEUP_NEVER ((struct wakeup){ .fd = -1, .at = DEADLINE_NEVER })

bool wakeup_client_has_left(int client_fd);

/* The error for a wait that failed with `code`, as it does when the client has hung up. */
int wakeup_failed(struct error *err, int code);
