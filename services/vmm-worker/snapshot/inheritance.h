/* What a new sandbox takes from the snapshot that it is made from, before it has a VM. */
#pragma once

#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/worker.h"

/* The request with the snapshot's size, variables and template filled in, for message_free(). */
int inheritance_fill_request(struct worker *worker, const Bus__CreateRequest *request, Bus__CreateRequest **out,
                             struct error *err);
