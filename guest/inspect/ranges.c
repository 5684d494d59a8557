#include "guest/inspect/ranges.h"

#include <sys/param.h>

bool ranges_overlap(struct ranges ranges, struct range within, struct range *out)
{
    size_t low = 0;
    for (size_t high = ranges.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ranges.bounds[2 * middle + 1] <= within.start)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == ranges.count)
        return false;

    struct range part = { MAX(ranges.bounds[2 * low], within.start), MIN(ranges.bounds[2 * low + 1], within.end) };
    if (part.start >= part.end)
        return false;
    if (out)
        *out = part;
    return true;
}
