/* The schedule of rolling snapshots. None of this does I/O. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>
#include <stdint.h>

#define TIERS_DEFAULT "1m:disk:5, 5m:disk:1, 10m:full:6, 1h:full:6, 6h:full:4"
#define TIERS_MAX 8
#define TIER_KEPT_MAX 1000

struct tier {
    char name[16]; /* Its period, as it was written. */
    uint64_t period_ms;
    bool is_full;
    unsigned kept_count;
};

struct tiers {
    struct tier items[TIERS_MAX]; /* The shortest first. */
    size_t count;
};

/* PERIOD:TYPE:KEPT, by commas, with periods that rise. There may be none. */
int tiers_parse(const char *text, struct tiers *out, struct error *err);

/* A tier is due at each multiple of its period, so that periods that divide each other coincide. */

/* The first such time after `now_ms`. There must be a tier. */
uint64_t tiers_next_ms(const struct tiers *tiers, uint64_t now_ms);

/* A bit for each tier that has fallen due since `last_ms`; of the full ones, only the longest. */
unsigned tiers_due(const struct tiers *tiers, uint64_t last_ms, uint64_t now_ms);
