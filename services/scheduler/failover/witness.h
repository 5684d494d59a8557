/* What one scheduler has seen of the hosts' leases, and so which of them it may revoke.
 *
 * A host's silence counts only while the renewals of other hosts keep arriving. That proves that the bus worked, so an
 * outage of the bus, or of this scheduler, makes no host overdue. The caller locks. */
#pragma once

#include "lib/id.h"
#include "proto/scheduler.pb-c.h"

/* A gateway closes after one term, and is killed half a term later if it has not. */
#define WITNESS_SILENT_TERMS 2

struct sighting {
    char host[NAME_SIZE];
    uint64_t serial;
    uint64_t term_ms;
    uint64_t at_ms; /* When this serial was first seen. */
    bool is_revoked;
};

/* Declare as `{ 0 }`. Times are monotonic. */
struct witness {
    struct sighting *sightings;
    size_t count;
    uint64_t first_news_ms, last_news_ms; /* Of the latest unbroken run of renewals. */
};

void witness_clear(struct witness *witness);

/* `lease` is NULL for one that was removed. Returns 0, -EINVAL or -ENOMEM. */
int witness_note(struct witness *witness, const char *host, const Bus__HostLease *lease, uint64_t now_ms);

bool witness_finds_overdue(const struct witness *witness, const struct sighting *sighting);

/* NULL for a host with no lease. */
struct sighting *witness_find(const struct witness *witness, const char *host);
