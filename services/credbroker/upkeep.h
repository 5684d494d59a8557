/* The store's background work. Events start it, never a timer, so an idle broker sleeps. */
#pragma once

#include "lib/workqueue.h"
#include "services/credbroker/store.h"

#include <stdatomic.h>

struct upkeep {
    struct store *store;
    struct workqueue *healer, *collector;
    _Atomic uint64_t next_collection_ms;
};

/* Puts back what the buckets have lost, now and after each reconnection. */
int upkeep_start(struct upkeep *upkeep, struct store *store, struct error *err);

/* A sandbox has been deleted: collects older ones, unless that was done lately. */
void upkeep_note_deletion(struct upkeep *upkeep);
