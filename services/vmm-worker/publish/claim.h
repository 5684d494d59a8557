/* Writes to KV for a host that is in a pool, where a sandbox may be another's by now. */
#pragma once

#include "services/vmm-worker/db/copies.h"

/* Whether the copy must go through claim_publish(): a sandbox's record or owner, or a snapshot's deletion. */
bool claim_guards(const struct copy *copy);

/* A copy that has been superseded is dropped, and that is no failure. */
int claim_publish(struct bus *bus, const char *host_name, const struct copy *copy, struct error *err);
