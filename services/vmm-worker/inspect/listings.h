/* The lists of changes that clients are paging through, kept unread. A list goes when it has not been read for some
 * minutes, or when newer ones need the room. */
#pragma once

#include "lib/buffer.h"
#include "services/vmm-worker/lifecycle/alarm.h"

struct listings;

struct listing_key {
    struct sandbox_id sandbox;
    uint64_t id;
};

/* NULL without memory. */
struct listings *listings_new(struct alarms *alarms);

/* Takes the list's memory, unless the key is known: a repeat must not replace what its first try has shown. */
int listings_keep(struct listings *listings, const struct listing_key *key, struct buffer *list);

/* Appends at most `max_bytes`. Returns 1 if more follow, 0 if none do, -ENOENT for an unknown key, or -ENOMEM. */
int listings_read(struct listings *listings, const struct listing_key *key, uint64_t offset, size_t max_bytes,
                  struct buffer *out);
