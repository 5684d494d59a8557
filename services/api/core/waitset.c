#include "services/api/core/waitset.h"

#include <assert.h>

struct waitset waitset_until(struct deadline until)
{
    return (struct waitset){ .count = 1, .until = until };
}

void waitset_add(struct waitset *set, struct wakeup wakeup)
{
    assert(set->count <= WAITSET_WAKEUPS_MAX);
    set->fds[set->count++] = (struct pollfd){ .fd = wakeup.fd, .events = POLLIN };
    set->until = deadline_earlier(set->until, wakeup.at);
}

void waitset_hurry(struct waitset *set)
{
    set->until = deadline_in(0);
}

short waitset_wait(struct waitset *set, int client_fd, short events)
{
    set->fds[0] = (struct pollfd){ .fd = client_fd, .events = events };
    if (poll(set->fds, set->count, deadline_left_ms(set->until)) <= 0)
        return 0;
    return set->fds[0].revents;
}
