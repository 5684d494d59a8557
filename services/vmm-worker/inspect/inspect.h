/* The part of a worker that looks into snapshots. proto/inspect.proto has its methods. */
#pragma once

#include "services/vmm-worker/inspect/helper.h"
#include "services/vmm-worker/rpc/rpc.h"

/* Gives the worker its helpers, listings and views. Its alarms must be there. */
int inspect_start(struct worker *worker, struct error *err);

rpc_handler rpc_diff, rpc_view_open, rpc_view_call, rpc_view_close;
