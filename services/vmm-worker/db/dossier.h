/* A sandbox's rows, as they travel from one host's database to another's. */
#pragma once

#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/db/db.h"

#define DOSSIER_FORMAT 1
#define DOSSIER_MAX_BYTES ((size_t)512 << 20)

/* From one instant, for message_free(). The caller adds the facts and the audit key. Sessions are of use only to a
 * sandbox that does not run on, and come only with `has_sessions`. */
int db_export_dossier(struct db *db, const char *sandbox_id, bool has_sessions, Bus__Dossier **out, struct error *err);

/* A part of db_apply()'s transaction, after the record. It leaves out the facts and the network. A sandbox that
 * `is_rewound` gets no session, which may have been revoked since, and no operation that had not ended. */
int db_import_dossier(struct db *db, const Bus__Dossier *dossier, bool is_rewound, struct error *err);

/* Removes what an import would add. The caller holds the lock. */
int db_clear_dossier(struct db *db, const char *sandbox_id, struct error *err);
