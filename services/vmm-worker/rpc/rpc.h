/* The worker's methods on the bus. proto/worker.proto says what each does. */
#pragma once

#include "services/vmm-worker/worker.h"

int rpc_serve(struct worker *worker, struct error *err);

/* As `handle` in struct bus_method. */
typedef int rpc_handler(void *worker, const struct bus_caller *caller, const void *request, struct error *err);

rpc_handler rpc_create, rpc_act, rpc_await, rpc_events;
rpc_handler rpc_configure, rpc_guest, rpc_stats;
rpc_handler rpc_session_create, rpc_session_get, rpc_session_attach, rpc_session_close, rpc_session_revoke,
    rpc_session_list;
rpc_handler rpc_policy_get, rpc_binding, rpc_audit, rpc_audit_add;
rpc_handler rpc_snapshot_delete;
rpc_handler rpc_slots, rpc_evacuate, rpc_rebuild;
rpc_handler rpc_tenant_review, rpc_tenant_erase, rpc_audit_logs, rpc_trace;
rpc_handler rpc_cordon, rpc_rejoin;

/* A cordon outlasts a restart. */
int cordon_load(struct worker *worker, struct error *err);

/* ERROR_FORBIDDEN or ERROR_CONFLICT, with the reason that clients look for. */
int rpc_refuse_ended_session(enum error_kind kind, struct error *err);
