/* The operator's log of outbound connections. It stays on this host, under no tenant's key. */
#pragma once

#include "proto/tenant.pb-c.h"
#include "services/vmm-worker/db/db.h"

#define TRACE_PAGE_MAX 1000

/* The tenant is that of the sandbox's audit log. A repeat adds nothing. Only the newest `kept_count` are kept. */
int db_add_connections(struct db *db, const char *sandbox_id, Bus__Connection *const *connections, size_t count,
                       uint64_t kept_count, struct error *err);

int db_trace_connections(struct db *db, const Bus__TraceRequest *request, Bus__Connections **out, struct error *err);

/* Removes those made by then. `oldest_ms` gets the time of the oldest that is left, or 0. */
int db_prune_connections(struct db *db, uint64_t made_by_ms, uint64_t *oldest_ms, struct error *err);
