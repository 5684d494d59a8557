#include "services/vmm-worker/storage/holdings.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/text.h"

#include <string.h>

#define REMOVAL_WAIT_MS 120000

/* Sorted by volume. One that is being removed has a single holding, with no holder. */
struct holding {
    struct volume_name volume;
    char holder[ID_SIZE];
};

/* Where the volume's holdings start, or would. */
static size_t find_first(const struct holdings *holdings, struct volume_name volume)
{
    size_t low = 0;
    size_t high = holdings->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(holdings->items[middle].volume.text, volume.text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_of(const struct holdings *holdings, size_t at, struct volume_name volume)
{
    return at < holdings->count && volume_name_equals(holdings->items[at].volume, volume);
}

int holdings_add(struct holdings *holdings, const char *holder, struct volume_name volume)
{
    if (!volume.text[0])
        return 0;
    LOCK_SCOPE(&holdings->lock);
    struct deadline deadline = deadline_in(REMOVAL_WAIT_MS);
    size_t at;
    while (is_of(holdings, at = find_first(holdings, volume), volume) && !holdings->items[at].holder[0])
        if (deadline_cond_wait(deadline, &holdings->departed, &holdings->lock) < 0)
            return -ETIMEDOUT;
    for (; is_of(holdings, at, volume); at++)
        if (strcmp(holdings->items[at].holder, holder) == 0)
            return 0;

    struct holding *items = reallocarray(holdings->items, holdings->count + 1, sizeof *items);
    if (!items)
        return -ENOMEM;
    holdings->items = items;
    memmove(&items[at + 1], &items[at], (holdings->count++ - at) * sizeof *items);
    items[at].volume = volume;
    text_copy(items[at].holder, sizeof items[at].holder, holder);
    return 0;
}

size_t holdings_count(struct holdings *holdings, struct volume_name volume)
{
    LOCK_SCOPE(&holdings->lock);
    size_t first = find_first(holdings, volume);
    size_t end = first;
    while (is_of(holdings, end, volume))
        end++;
    return end - first;
}

static bool is_among(struct volume_name volume, const struct volume_name *volumes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (volume_name_equals(volumes[i], volume))
            return true;
    return false;
}

static void remove_at(struct holdings *holdings, size_t at)
{
    memmove(&holdings->items[at], &holdings->items[at + 1], (--holdings->count - at) * sizeof *holdings->items);
}

bool holdings_drop_next(struct holdings *holdings, const char *holder, const struct volume_name *kept,
                        size_t kept_count, struct volume_name *orphan)
{
    LOCK_SCOPE(&holdings->lock);
    struct holding *items = holdings->items;
    for (size_t at = holdings->count; at-- > 0;) {
        if (strcmp(items[at].holder, holder) != 0 || is_among(items[at].volume, kept, kept_count))
            continue;
        struct volume_name volume = items[at].volume;
        if (find_first(holdings, volume) == at && !is_of(holdings, at + 1, volume)) {
            items[at].holder[0] = '\0';
            *orphan = volume;
            return true;
        }
        remove_at(holdings, at);
    }
    return false;
}

void holdings_end_removal(struct holdings *holdings, struct volume_name volume)
{
    LOCK_SCOPE(&holdings->lock);
    remove_at(holdings, find_first(holdings, volume));
    pthread_cond_broadcast(&holdings->departed);
}
