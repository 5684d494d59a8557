#include "services/scheduler/failover/witness.h"

#include "lib/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void witness_clear(struct witness *witness)
{
    free(witness->sightings);
    *witness = (struct witness){ 0 };
}

struct sighting *witness_find(const struct witness *witness, const char *host)
{
    for (size_t i = 0; i < witness->count; i++)
        if (strcmp(witness->sightings[i].host, host) == 0)
            return &witness->sightings[i];
    return NULL;
}

static struct sighting *sighting_add(struct witness *witness)
{
    struct sighting *sightings = reallocarray(witness->sightings, witness->count + 1, sizeof(*sightings));
    if (!sightings)
        return NULL;
    witness->sightings = sightings;
    return &sightings[witness->count++];
}

int witness_note(struct witness *witness, const char *host, const Bus__HostLease *lease, uint64_t now_ms)
{
    if (!name_is_valid(host) || (lease && lease->term_ms == 0))
        return -EINVAL;
    struct sighting *sighting = witness_find(witness, host);
    if (!lease) {
        if (sighting)
            *sighting = witness->sightings[--witness->count];
        return 0;
    }
    if (sighting && sighting->serial == lease->serial) {
        sighting->is_revoked = lease->is_revoked;
        return 0;
    }
    if (!sighting && !(sighting = sighting_add(witness)))
        return -ENOMEM;
    *sighting = (struct sighting){ "", lease->serial, lease->term_ms, now_ms, lease->is_revoked };
    text_copy(sighting->host, sizeof(sighting->host), host);

    if (now_ms - witness->last_news_ms > lease->term_ms)
        witness->first_news_ms = now_ms;
    witness->last_news_ms = now_ms;
    return 0;
}

bool witness_finds_overdue(const struct witness *witness, const struct sighting *sighting)
{
    uint64_t silent_ms = witness->last_news_ms - MAX(sighting->at_ms, witness->first_news_ms);
    return !sighting->is_revoked && silent_ms / WITNESS_SILENT_TERMS >= sighting->term_ms;
}
