/* Drops spent bundles (db/bundles.h) from the store, in the background, and keeps trying. */
#pragma once

#include "services/vmm-worker/worker.h"

/* Call it before any upload: those that an earlier worker left pending are spent. */
int sweep_new(struct worker *worker, struct sweep **out, struct error *err);

/* It does not block. */
void sweep_kick(struct sweep *sweep);
