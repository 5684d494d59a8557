#include "services/vmm-worker/snapshot/tiers.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>
#include <sys/param.h>

static bool tier_parse(char *text, struct tier *out)
{
    const char *period = strsep(&text, ":");
    const char *type = strsep(&text, ":");
    uint64_t kept_count = 0;
    if (!text || text_to_u64(text, TIER_KEPT_MAX, &kept_count) < 0 || kept_count == 0)
        return false;
    out->kept_count = (unsigned)kept_count;
    out->is_full = strcmp(type, "full") == 0;
    return (out->is_full || strcmp(type, "disk") == 0) && text_to_duration_ms(period, &out->period_ms) == 0 &&
           text_copy(out->name, sizeof out->name, period) == 0;
}

int tiers_parse(const char *text, struct tiers *out, struct error *err)
{
    CLEANUP(freep) char *copy = strdup(text);
    if (!copy)
        return error_no_memory(err);

    struct tiers tiers = { 0 };
    char *rest = NULL;
    for (char *word = strtok_r(copy, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        if (tiers.count == TIERS_MAX)
            return error_refuse(err, ERROR_INVALID, "there can be at most %d tiers", TIERS_MAX);
        struct tier *tier = &tiers.items[tiers.count++];
        if (!tier_parse(word, tier))
            return error_refuse(err, ERROR_INVALID,
                                "tier %zu must be a period, disk or full, and a count from 1 to %d, as in 10m:full:6",
                                tiers.count, TIER_KEPT_MAX);
        if (tiers.count > 1 && tier->period_ms <= tier[-1].period_ms)
            return error_refuse(err, ERROR_INVALID, "the tier %s must be longer than the one before it", tier->name);
    }
    *out = tiers;
    return 0;
}

uint64_t tiers_next_ms(const struct tiers *tiers, uint64_t now_ms)
{
    uint64_t next_ms = UINT64_MAX;
    for (const struct tier *tier = tiers->items; tier < tiers->items + tiers->count; tier++)
        next_ms = MIN(next_ms, (now_ms / tier->period_ms + 1) * tier->period_ms);
    return next_ms;
}

unsigned tiers_due(const struct tiers *tiers, uint64_t last_ms, uint64_t now_ms)
{
    unsigned disk = 0;
    unsigned full = 0;
    for (size_t i = 0; i < tiers->count; i++) {
        const struct tier *tier = &tiers->items[i];
        if (now_ms / tier->period_ms <= last_ms / tier->period_ms)
            continue;
        if (tier->is_full)
            full = 1U << i;
        else
            disk |= 1U << i;
    }
    return disk | full;
}
