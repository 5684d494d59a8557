#include "services/vmm-worker/inspect/listings.h"

#include "lib/cleanup.h"
#include "lib/helper_link.h"
#include "lib/reader.h"

#include <string.h>
#include <sys/param.h>

#define UNREAD_MAX_MS (10 * 60 * 1000)
#define COUNT_MAX 1024
#define TOTAL_MAX_BYTES (4 * CHANGES_MAX_BYTES)

struct listing {
    struct listing_key key;
    struct buffer list;
    struct deadline expiry;
    TAILQ_ENTRY(listing) link;
};

struct listings {
    struct alarms *alarms;
    struct alarm alarm;
    pthread_mutex_t lock;
    TAILQ_HEAD(, listing) by_expiry;
    size_t count;
    size_t total_bytes;
};

static bool must_go(const struct listings *listings, const struct listing *oldest)
{
    return listings->count > COUNT_MAX || listings->total_bytes > TOTAL_MAX_BYTES || deadline_passed(oldest->expiry);
}

static void prune(struct listings *listings)
{
    struct listing *oldest;
    while ((oldest = TAILQ_FIRST(&listings->by_expiry)) && must_go(listings, oldest)) {
        TAILQ_REMOVE(&listings->by_expiry, oldest, link);
        listings->count--;
        listings->total_bytes -= oldest->list.size;
        buffer_clear(&oldest->list);
        free(oldest);
    }
    if (oldest)
        alarms_set(listings->alarms, &listings->alarm, oldest->expiry);
}

static void ring(void *context, const char *key)
{
    (void)key;
    struct listings *listings = context;
    LOCK_SCOPE(&listings->lock);
    prune(listings);
}

struct listings *listings_new(struct alarms *alarms)
{
    struct listings *listings = malloc(sizeof(*listings));
    if (!listings)
        return NULL;
    *listings = (struct listings){ alarms, { .ring = ring, .context = listings }, PTHREAD_MUTEX_INITIALIZER };
    TAILQ_INIT(&listings->by_expiry);
    return listings;
}

static struct listing *find(struct listings *listings, const struct listing_key *key)
{
    struct listing *listing;
    TAILQ_FOREACH (listing, &listings->by_expiry, link)
        if (listing->key.id == key->id && strcmp(listing->key.sandbox.text, key->sandbox.text) == 0)
            return listing;
    return NULL;
}

int listings_keep(struct listings *listings, const struct listing_key *key, struct buffer *list)
{
    LOCK_SCOPE(&listings->lock);
    if (find(listings, key))
        return 0;
    struct listing *listing = malloc(sizeof(*listing));
    if (!listing)
        return -ENOMEM;
    *listing = (struct listing){ *key, *list, deadline_in(UNREAD_MAX_MS) };
    *list = (struct buffer){ 0 };

    TAILQ_INSERT_TAIL(&listings->by_expiry, listing, link);
    listings->count++;
    listings->total_bytes += listing->list.size;
    prune(listings);
    return 0;
}

int listings_read(struct listings *listings, const struct listing_key *key, uint64_t offset, size_t max_bytes,
                  struct buffer *out)
{
    LOCK_SCOPE(&listings->lock);
    struct listing *listing = find(listings, key);
    if (!listing)
        return -ENOENT;
    listing->expiry = deadline_in(UNREAD_MAX_MS);
    TAILQ_REMOVE(&listings->by_expiry, listing, link);
    TAILQ_INSERT_TAIL(&listings->by_expiry, listing, link);

    struct reader rest = reader_of(listing->list.data, listing->list.size);
    struct span part = { 0 };
    reader_skip(&rest, MIN(offset, rest.left));
    reader_span(&rest, MIN(max_bytes, rest.left), &part);
    if (part.size > 0 && buffer_append(out, part.data, part.size) < 0)
        return -ENOMEM;
    return rest.left > 0;
}
