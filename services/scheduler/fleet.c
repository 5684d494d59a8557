#include "services/scheduler/fleet.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/random.h"

#include <string.h>

#define GUESS_MS 5000
#define CATCH_UP_MS 15000

/* The best of this many is nearly as good as the best of all, and schedulers that draw apart do not collide. */
#define SAMPLE_MAX 64

/* Where the host is, or would be. */
static size_t position_of(const struct fleet *fleet, const char *name)
{
    size_t low = 0;
    for (size_t high = fleet->host_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(fleet->hosts[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct fleet *fleet, size_t at, const char *name)
{
    return at < fleet->host_count && strcmp(fleet->hosts[at]->name, name) == 0;
}

static void entries_shift(struct fleet *fleet, size_t from, size_t to)
{
    size_t size = (fleet->host_count - from) * sizeof(Bus__Host *);
    memmove(fleet->hosts + to, fleet->hosts + from, size);
    memmove(fleet->guesses + to, fleet->guesses + from, size);
    fleet->host_count = fleet->host_count + to - from;
}

static void host_forget(struct fleet *fleet, size_t at)
{
    message_free(fleet->hosts[at]);
    free(fleet->guesses[at]);
    entries_shift(fleet, at + 1, at);
}

static bool list_grow(Bus__Host ***list, size_t count)
{
    Bus__Host **grown = reallocarray(*list, count, sizeof(Bus__Host *));
    if (grown)
        *list = grown;
    return grown;
}

static bool host_remember(struct fleet *fleet, size_t at, const Bus__Host *host)
{
    CLEANUP(message_freep) Bus__Host *copy = message_copy(&host->base);
    CLEANUP(freep) Bus__Host *guess = malloc(sizeof(*guess));
    size_t count = fleet->host_count + 1;
    if (!copy || !guess || !list_grow(&fleet->hosts, count) || !list_grow(&fleet->guesses, count))
        return false;
    *guess = *copy;
    entries_shift(fleet, at, at + 1);
    fleet->hosts[at] = TAKE(copy);
    fleet->guesses[at] = TAKE(guess);
    return true;
}

static void fleet_reset(void *context)
{
    struct fleet *fleet = context;
    LOCK_SCOPE(&fleet->lock);
    while (fleet->host_count > 0)
        host_forget(fleet, fleet->host_count - 1);
}

static void fleet_change(void *context, const char *key, const void *value)
{
    struct fleet *fleet = context;
    const Bus__Host *host = value;
    LOCK_SCOPE(&fleet->lock);
    size_t at = position_of(fleet, key);
    if (is_at(fleet, at, key))
        host_forget(fleet, at);
    if (host && !(name_is_valid(key) && strcmp(host->name, key) == 0 && host_remember(fleet, at, host)))
        log_error("cannot keep the report of host %s", key);
    pthread_cond_broadcast(&fleet->changed);
}

int fleet_start(struct fleet *fleet, struct bus *bus, struct error *err)
{
    static const struct bucket_mirror mirror = { &bus__host__descriptor, fleet_reset, fleet_change };
    *fleet = (struct fleet){ .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
    return bucket_watch_start(bus, BUCKET_HOSTS, &mirror, fleet, &fleet->watch, err);
}

/* A wrong guess is not corrected by a report, since nothing has changed for its host. */
static void guesses_refresh(struct fleet *fleet)
{
    if (!deadline_passed(fleet->guesses_expire))
        return;
    for (size_t i = 0; i < fleet->host_count; i++)
        *fleet->guesses[i] = *fleet->hosts[i];
    fleet->guesses_expire = deadline_in(GUESS_MS);
}

static bool guess_among(const struct fleet *fleet, size_t first, size_t end, const struct demand *demand,
                        struct placement *out)
{
    struct error ignored;
    return first < end && placement_choose(fleet->guesses + first, end - first, demand, out, &ignored) == 0 &&
           !out->lacks_template;
}

static bool guess_in_sample(const struct fleet *fleet, const struct demand *demand, struct placement *out)
{
    size_t count = fleet->host_count;
    size_t parts = (count + SAMPLE_MAX - 1) / SAMPLE_MAX;
    if (parts < 2 || (demand->preferred_host && *demand->preferred_host))
        return false;
    size_t part = random_u64() % parts;
    return guess_among(fleet, part * count / parts, (part + 1) * count / parts, demand, out);
}

static int place_now(struct fleet *fleet, const struct demand *demand, struct placement *out, struct error *err)
{
    guesses_refresh(fleet);
    if (!guess_in_sample(fleet, demand, out) && !guess_among(fleet, 0, fleet->host_count, demand, out))
        return placement_choose(fleet->hosts, fleet->host_count, demand, out, err);
    placement_debit(fleet->guesses[position_of(fleet, out->hosts[0])], demand);
    return 0;
}

static int place_by(struct fleet *fleet, const struct demand *demand, struct deadline deadline, struct placement *out,
                    struct error *err)
{
    LOCK_SCOPE(&fleet->lock);
    for (;;) {
        int r = place_now(fleet, demand, out, err);
        if (r == 0 || err->kind != ERROR_UNAVAILABLE || deadline_cond_wait(deadline, &fleet->changed, &fleet->lock) < 0)
            return r;
    }
}

int fleet_place(struct fleet *fleet, const struct demand *demand, struct placement *out, struct error *err)
{
    if (place_by(fleet, demand, deadline_in(0), out, err) == 0)
        return 0;
    int r = bucket_watch_catch_up(fleet->watch, deadline_in(CATCH_UP_MS), err);
    return r < 0 ? r : place_by(fleet, demand, deadline_in(BUS_ABSENCE_MS), out, err);
}

void fleet_shun(struct fleet *fleet, const char *host)
{
    LOCK_SCOPE(&fleet->lock);
    size_t at = position_of(fleet, host);
    if (is_at(fleet, at, host))
        fleet->guesses[at]->accepting = false;
}
