/* How tenants share anything that is bounded: each may hold three times what it leaves free. One alone gets three
 * quarters, a second three quarters of the rest, and so on, which leaves room for a newcomer with no quota to set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether one who has `held` may take `wanted` of what is `unused`. */
static inline bool fair_share_allows(uint64_t held, uint64_t wanted, uint64_t unused)
{
    return wanted <= unused && held + wanted <= 3 * (unused - wanted + 1);
}
