/* Operations and their events. They outlive their sandbox, until they are pruned. */
#pragma once

#include "proto/worker.pb-c.h"
#include "services/vmm-worker/db/db.h"

/* Of one sandbox. The oldest go first, however recent they are. */
#define ENDED_OPERATIONS_MAX 1000
#define EVENTS_PAGE_MAX 1000

bool db_operation_has_ended(const Bus__Operation *operation);

/* A part of db_apply()'s transaction. */
int db_put_operation(struct db *db, const Bus__Operation *operation, Bus__Event__Kind kind,
                     const ProtobufCMessage *request, struct error *err);

/* -ENOENT also for another tenant's. */
int db_get_operation(struct db *db, const char *tenant, const char *id, Bus__Operation **out, struct error *err);

/* What an operation that has not ended was stored with. `out` points to a pointer, for message_free(). */
int db_get_request(struct db *db, const char *operation_id, const ProtobufCMessageDescriptor *type, void *out,
                   struct error *err);

/* Those that have not ended, in the order of their acceptance. `visit` must not use the database. */
int db_list_unended(struct db *db, int (*visit)(void *context, const Bus__Operation *operation, struct error *err),
                    void *context, struct error *err);

/* -ENOENT if the tenant has no such sandbox or operation, and no history of it. */
int db_list_events(struct db *db, const Bus__EventsRequest *request, Bus__Events **out, struct error *err);

/* Removes the operations that ended by then. `oldest_ms` gets the end of the oldest that is left, or 0. */
int db_prune_history(struct db *db, uint64_t ended_by_ms, uint64_t *oldest_ms, struct error *err);
