#include "services/credbroker/rates.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/text.h"
#include "services/credbroker/store.h"

#include <inttypes.h>
#include <string.h>

/* A broker's own threads take turns at a count, so only brokers race for it. */
static pthread_mutex_t turns[256] = { [0 ... 255] = PTHREAD_MUTEX_INITIALIZER };

static int refuse(const Bus__Grant *grant, uint64_t left_ms, struct error *err)
{
    char seconds[24];
    text_format(seconds, sizeof(seconds), "%" PRIu64, (left_ms + 999) / 1000);
    int r = error_refuse(err, ERROR_RATE, "its grant allows %" PRIu32 " requests in %g s", grant->rate_requests,
                         (double)grant->rate_period_ms / 1000);
    error_add_detail(err, "retry_after", seconds);
    return r;
}

static int count_once(struct bus *bus, const char *sandbox_id, const Bus__Grant *grant, bool takes, struct error *err)
{
    CLEANUP(message_freep) Bus__Rates *last = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_RATES, sandbox_id, &bus__rates__descriptor, &last, &revision, err);
    if (r < 0 && r != -ENOENT)
        return r;
    size_t last_count = last ? last->n_windows : 0;
    CLEANUP(freep) Bus__RateWindow **windows = calloc(last_count + 1, sizeof(Bus__RateWindow *));
    if (!windows)
        return error_no_memory(err);

    uint64_t now_ms = clock_unix_ms();
    Bus__RateWindow own = BUS__RATE_WINDOW__INIT;
    own.grant_id = grant->id;
    own.ends_at_ms = now_ms + grant->rate_period_ms;
    Bus__Rates next = BUS__RATES__INIT;
    next.format = RECORD_FORMAT;
    next.windows = windows;
    windows[next.n_windows++] = &own;
    for (size_t i = 0; i < last_count; i++) {
        if (last->windows[i]->ends_at_ms <= now_ms)
            continue;
        if (strcmp(last->windows[i]->grant_id, grant->id) == 0)
            own = *last->windows[i];
        else
            windows[next.n_windows++] = last->windows[i];
    }

    if (takes && own.uses >= grant->rate_requests)
        return refuse(grant, own.ends_at_ms - now_ms, err);
    if (!takes && own.uses == 0)
        return 0;
    own.uses = takes ? own.uses + 1 : own.uses - 1;
    if (own.uses == 0)
        own.ends_at_ms = now_ms;
    return bucket_swap(bus, BUCKET_RATES, sandbox_id, &next.base, revision, err);
}

static int count(struct bus *bus, const char *sandbox_id, const Bus__Grant *grant, bool takes, struct error *err)
{
    if (grant->rate_requests == 0)
        return 0;
    LOCK_SCOPE(&turns[digest_of(sandbox_id, strlen(sandbox_id)).bytes[0]]);
    unsigned races = 0;
    int r;
    do
        r = count_once(bus, sandbox_id, grant, takes, err);
    while (bucket_lost_race(&r, &races, err));
    return r;
}

int rate_take(struct bus *bus, const char *sandbox_id, const Bus__Grant *grant, struct error *err)
{
    return count(bus, sandbox_id, grant, true, err);
}

void rate_give_back(struct bus *bus, const char *sandbox_id, const Bus__Grant *grant)
{
    (void)count(bus, sandbox_id, grant, false, &(struct error){ 0 });
}
