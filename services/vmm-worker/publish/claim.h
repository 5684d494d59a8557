/* Writes a sandbox's record or owner to KV for a host that is in a pool, where the sandbox may be another's by now. */
#pragma once

#include "services/vmm-worker/db/copies.h"

/* A copy that has been superseded is dropped, and that is no failure. */
int claim_publish(struct bus *bus, const char *host_name, const struct copy *copy, struct error *err);
