/* The rows that hold what a tenant has typed, sealed with its key: the variables, the sessions' commands and paths,
 * and the audit records of commands and traffic. The first two wait in `sealed_rows` while their sandbox is stowed. An
 * audit record is sealed in its place, for good, and is opened only in a page that is being read. */
#pragma once

#include "lib/data_key.h"
#include "proto/worker.pb-c.h"
#include "services/vmm-worker/db/db.h"

/* These two are parts of db_apply()'s transaction. A session that has yet to start keeps its command. */
int db_seal_rows(struct db *db, const char *sandbox_id, const struct data_key *key, struct error *err);
int db_unseal_rows(struct db *db, const char *sandbox_id, const struct data_key *key, struct error *err);

/* It takes the lock for some records at a time. */
int db_seal_audit(struct db *db, const char *sandbox_id, const struct data_key *key, struct error *err);

bool audit_page_is_sealed(const Bus__AuditPage *page);
int audit_page_unseal(Bus__AuditPage *page, const char *sandbox_id, const struct data_key *key, struct error *err);

/* Empties the write-ahead log, which still holds the rows as they were. */
int db_scrub(struct db *db, struct error *err);
