/* Makes a sandbox that this host lacks from its upload. */
#pragma once

#include "proto/move.pb-c.h"
#include "services/vmm-worker/lifecycle/sandbox.h"

/* `newest` is its record in KV. A failure leaves nothing. `out` gets a reference. */
int arrival_run(struct worker *worker, const Bus__AdoptRequest *request, const Bus__Sandbox *newest,
                struct sandbox **out, struct error *err);
