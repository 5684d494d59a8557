#include "services/api/native/sessions/seat.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"

#include <string.h>
#include <sys/socket.h>

/* A client may reconnect before the thread of its last socket has noticed the end. */
#define GRACE_MS 1000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t vacated = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, seat) taken;

static const struct seat *find_holder(const struct session_id *session)
{
    const struct seat *seat = NULL;
    LIST_FOREACH (seat, &taken, link)
        if (strcmp(seat->session.text, session->text) == 0)
            break;
    return seat;
}

bool seat_take(struct seat *seat)
{
    struct deadline until = deadline_in(GRACE_MS);
    LOCK_SCOPE(&lock);
    for (const struct seat *holder; (holder = find_holder(&seat->session));) {
        if (holder->input_id == seat->input_id)
            (void)shutdown(holder->fd, SHUT_RDWR);
        if (deadline_cond_wait(until, &vacated, &lock) < 0)
            return false;
    }
    LIST_INSERT_HEAD(&taken, seat, link);
    seat->is_taken = true;
    return true;
}

void seat_leave(struct seat *seat)
{
    if (!seat->is_taken)
        return;
    LOCK_SCOPE(&lock);
    LIST_REMOVE(seat, link);
    seat->is_taken = false;
    pthread_cond_broadcast(&vacated);
}
