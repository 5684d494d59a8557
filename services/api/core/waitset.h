/* One wait for a client's socket and for the work that is under way on its behalf. */
#pragma once

#include "services/api/core/wakeup.h"

#include <poll.h>

#define WAITSET_WAKEUPS_MAX 2

struct waitset {
    struct pollfd fds[1 + WAITSET_WAKEUPS_MAX];
    nfds_t count;
    struct deadline until;
};

/* A set that only time ends. */
struct waitset waitset_until(struct deadline until);

void waitset_add(struct waitset *set, struct wakeup wakeup);

/* Makes the wait only a look: there is work to go on with. */
void waitset_hurry(struct waitset *set);

/* Waits until anything is due, and returns the revents of the socket, which may be -1. */
short waitset_wait(struct waitset *set, int client_fd, short events);
