/* Who needs which volume. A saved image is shared, as one file, by a snapshot and every VM that maps it, and goes with
 * the last of them. This is kept in memory: a starting worker fills it from its database. It may be used from any
 * thread. */
#pragma once

#include "services/vmm-worker/storage/storage.h"

#include <pthread.h>

/* Starts as `{ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER }`. */
struct holdings {
    pthread_mutex_t lock;
    pthread_cond_t departed;
    struct holding *items;
    size_t count;
};

/* `holder` is an ID. Safe to repeat, and an empty name is passed over. It waits for a volume that is being removed,
 * which is then absent for sure and can be fetched again. Returns 0, -ENOMEM or -ETIMEDOUT. */
int holdings_add(struct holdings *holdings, const char *holder, struct volume_name volume);

size_t holdings_count(struct holdings *holdings, struct volume_name volume);

/* Lets go of the holder's volumes, other than the kept ones, until nobody holds one of them: it then returns true,
 * with that volume. Remove it, and then call holdings_end_removal(). */
bool holdings_drop_next(struct holdings *holdings, const char *holder, const struct volume_name *kept,
                        size_t kept_count, struct volume_name *orphan);
void holdings_end_removal(struct holdings *holdings, struct volume_name volume);
