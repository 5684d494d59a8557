#include "guest/stream/holds.h"

#include "lib/guest_link.h"

#include <stdlib.h>
#include <sys/param.h>

#define READERS_MAX 2048
#define GRACE_MS 8000

struct hold {
    struct holds *holds;
    uint64_t reader;
    uint64_t offset;
    struct lapse lapse;
    LIST_ENTRY(hold) entry;
};

static struct hold *find_hold(const struct holds *holds, uint64_t reader)
{
    struct hold *hold;
    LIST_FOREACH (hold, &holds->readers, entry)
        if (hold->reader == reader)
            return hold;
    return NULL;
}

static void hold_free(struct hold *hold)
{
    hold->holds->count--;
    LIST_REMOVE(hold, entry);
    lapse_cancel(&hold->lapse);
    free(hold);
}

static void on_hold_lapsed(struct lapse *lapse)
{
    struct hold *hold = OWNER_OF(lapse, struct hold, lapse);
    struct holds *holds = hold->holds;
    hold_free(hold);
    holds->lapsed(holds);
}

static void on_grace_over(struct lapse *lapse)
{
    struct holds *holds = OWNER_OF(lapse, struct holds, grace);
    holds->lapsed(holds);
}

void holds_await_reader(struct holds *holds, uint64_t offset)
{
    holds->grace_offset = offset;
    holds->grace.expired = on_grace_over;
    lapse_renew(&holds->grace, GRACE_MS);
}

int holds_place(struct holds *holds, uint64_t reader, uint64_t offset, uint32_t wait_ms, struct error *err)
{
    struct hold *hold = find_hold(holds, reader);
    if (!hold) {
        if (holds->count == READERS_MAX)
            return error_set(err, -EAGAIN, "the stream already has %d readers", READERS_MAX);
        hold = malloc(sizeof(*hold));
        if (!hold)
            return error_no_memory(err);
        *hold = (struct hold){ .holds = holds, .reader = reader, .lapse.expired = on_hold_lapsed };
        LIST_INSERT_HEAD(&holds->readers, hold, entry);
        holds->count++;
    }
    hold->offset = offset;
    lapse_renew(&hold->lapse, (uint64_t)wait_ms + GUEST_HOLD_MS);
    lapse_cancel(&holds->grace);
    return 0;
}

void holds_renew(struct holds *holds, uint64_t reader, uint64_t offset_min)
{
    struct hold *hold = find_hold(holds, reader);
    if (!hold)
        return;
    hold->offset = MAX(hold->offset, offset_min);
    lapse_renew(&hold->lapse, GUEST_HOLD_MS);
}

void holds_release(struct holds *holds, uint64_t reader)
{
    struct hold *hold = find_hold(holds, reader);
    if (!hold)
        return;
    if (holds->count == 1)
        holds_await_reader(holds, hold->offset);
    hold_free(hold);
}

uint64_t holds_floor(const struct holds *holds)
{
    uint64_t floor = lapse_is_running(&holds->grace) ? holds->grace_offset : HOLDS_NONE;
    const struct hold *hold;
    LIST_FOREACH (hold, &holds->readers, entry)
        floor = MIN(floor, hold->offset);
    return floor;
}

void holds_release_all(struct holds *holds)
{
    uint64_t floor = holds_floor(holds);
    holds_clear(holds);
    if (floor != HOLDS_NONE)
        holds_await_reader(holds, floor);
}

void holds_clear(struct holds *holds)
{
    for (struct hold *hold = LIST_FIRST(&holds->readers), *next; hold; hold = next) {
        next = LIST_NEXT(hold, entry);
        hold_free(hold);
    }
    lapse_cancel(&holds->grace);
}
