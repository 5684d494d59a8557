#include "services/api/core/throttle.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "proto/api.pb-c.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>

#define MINUTE_MS 60000
/* What an API takes and does not use is lost to the others, so a share is small. */
#define SHARES_IN_MINUTE 50
/* While KV is away, it is asked again after this many requests. */
#define BLIND_SHARE 100

struct share {
    struct tenant_id tenant; /* First, for the tree. */
    pthread_mutex_t lock;
    uint64_t minute, per_minute; /* That the rest is for. */
    uint64_t left;
    bool is_last;
};

static int by_tenant(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* It lasts as long as the process. NULL without memory. */
static struct share *share_of(struct tenant_id tenant)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *tree;
    LOCK_SCOPE(&lock);
    struct share **found = tfind(&tenant, &tree, by_tenant);
    if (found)
        return *found;
    CLEANUP(freep) struct share *share = malloc(sizeof(*share));
    if (share)
        *share = (struct share){ tenant, PTHREAD_MUTEX_INITIALIZER };
    return share && tsearch(share, &tree, by_tenant) ? TAKE(share) : NULL;
}

/* An API whose clock is a little behind joins the minute that another has begun. */
static int share_take(struct bus *bus, struct share *share, struct error *err)
{
    char key[2 * ID_SIZE];
    (void)text_format(key, sizeof(key), "rate_%s", share->tenant.text);
    CLEANUP(message_freep) Bus__RequestWindow *last = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_IDEMPOTENCY, key, &bus__request_window__descriptor, &last, &revision, err);
    if (r < 0 && r != -ENOENT)
        return r;

    bool is_current = last && last->minute - share->minute <= 1;
    uint64_t taken = is_current ? MIN(last->taken, share->per_minute) : 0;
    uint64_t size = MIN(howmany(share->per_minute, SHARES_IN_MINUTE), share->per_minute - taken);
    Bus__RequestWindow next = BUS__REQUEST_WINDOW__INIT;
    next.format = RECORD_FORMAT;
    next.minute = is_current ? last->minute : share->minute;
    next.taken = taken + size;
    r = size > 0 ? bucket_swap(bus, BUCKET_IDEMPOTENCY, key, &next.base, revision, err) : 0;
    if (r == 0) {
        share->left = size;
        share->is_last = next.taken == share->per_minute;
    }
    return r;
}

int throttle_pass(struct bus *bus, struct tenant_id tenant, uint64_t per_minute, struct error *err)
{
    struct share *share = share_of(tenant);
    if (!share)
        return error_no_memory(err);
    LOCK_SCOPE(&share->lock);
    uint64_t now_ms = clock_unix_ms();
    if (share->minute != now_ms / MINUTE_MS || share->per_minute != per_minute) {
        share->minute = now_ms / MINUTE_MS;
        share->per_minute = per_minute;
        share->left = 0;
        share->is_last = false;
    }
    if (share->left == 0 && !share->is_last) {
        unsigned races = 0;
        int r;
        do
            r = share_take(bus, share, err);
        while (bucket_lost_race(&r, &races, err));
        if (r < 0)
            share->left = BLIND_SHARE;
    }
    if (share->left > 0) {
        share->left--;
        return 0;
    }

    char seconds[8];
    (void)text_format(seconds, sizeof(seconds), "%" PRIu64, howmany(MINUTE_MS - now_ms % MINUTE_MS, 1000));
    int r = error_refuse(err, ERROR_RATE, "the tenant has made its %" PRIu64 " requests of this minute", per_minute);
    error_add_detail(err, "retry_after", seconds);
    return r;
}
