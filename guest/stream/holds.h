/* Where a stream's readers are, which decides what must be kept and how far the source may run ahead. */
#pragma once

#include "guest/link/lapse.h"
#include "lib/error.h"

#define HOLDS_NONE UINT64_MAX

/* Fill in `lapsed`, which runs when the floor may have risen by itself. */
struct holds {
    void (*lapsed)(struct holds *holds);
    LIST_HEAD(, hold) readers;
    size_t count;
    struct lapse grace;
    uint64_t grace_offset;
};

/* Keeps the offset for some seconds, or until a reader comes. This also follows the last reader's leaving, since
 * its client may be about to resume. */
void holds_await_reader(struct holds *holds, uint64_t offset);

/* Places or moves a reader's hold, for `wait_ms` more than the usual time. */
int holds_place(struct holds *holds, uint64_t reader, uint64_t offset, uint32_t wait_ms, struct error *err);

/* These do nothing for a reader that has no hold. */
void holds_renew(struct holds *holds, uint64_t reader, uint64_t offset_min);
void holds_release(struct holds *holds, uint64_t reader);

/* As if every reader had left. */
void holds_release_all(struct holds *holds);

/* The lowest offset that is held, or HOLDS_NONE. */
uint64_t holds_floor(const struct holds *holds);

void holds_clear(struct holds *holds);
