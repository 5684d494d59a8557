/* The owners of sandboxes: one read from the leader to be changed, or many found in a mirror. */
#pragma once

#include "lib/buffer.h"
#include "lib/id.h"
#include "lib/mirror.h"
#include "proto/scheduler.pb-c.h"

/* Declare as `CLEANUP(title_clear) struct title title = { 0 };`. */
struct title {
    struct bus *bus;
    struct sandbox_id id;
    Bus__Owner *owner;
    uint64_t revision;
    /* Read after the owner, which is what makes a swap safe: see the gateway's ownership.h. */
    bool is_host_lost;
};

/* A sandbox that has no owner any more is -ENOENT. */
int title_read(struct bus *bus, const char *sandbox_id, struct title *out, struct error *err);
void title_clear(struct title *title);

/* -EEXIST if the owner has been written since it was read. `failure` replaces the one in `next`, unless it is NULL. */
int title_swap(const struct title *title, const Bus__Owner *next, const struct error *failure, struct error *err);

int owners_start(struct bus *bus, struct mirror **out, struct error *err);

/* These append a struct sandbox_id for each sandbox found. */
int owners_find_on_host(struct mirror *owners, const char *host, struct buffer *ids, struct error *err);
int owners_find_moving(struct mirror *owners, bool with_stalled, struct buffer *ids, struct error *err);
