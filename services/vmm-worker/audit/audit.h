/* Where everything that is to be audited goes. docs/audit.md describes the result. */
#pragma once

#include "lib/id.h"
#include "services/vmm-worker/audit/records.h"
#include "services/vmm-worker/worker.h"

int audit_start(struct worker *worker, struct audit **out, struct error *err);

const char *audit_get_public_key(const struct audit *audit);

/* As ledger_take_over(). */
int audit_take_over_seal(struct audit *audit, struct sandbox_id id, const char *seal, const char *public_key,
                         char **out, struct error *err);

/* Commits an array of records, after all that is queued. It does not sync. `once` is as for ledger_append(). */
int audit_append(struct audit *audit, struct sandbox_id id, json_t *records, const char *once, struct error *err);

/* The same for one record, which it takes. What it tells of has happened, so on a full disk it is queued. */
void audit_note(struct audit *audit, struct sandbox_id id, json_t *record);

/* Starts the log of a fork's child with that record, which it takes. */
int audit_branch(struct audit *audit, struct sandbox_id parent, struct sandbox_id child, json_t *record,
                 struct error *err);

/* Queues the record and does no I/O. If that fails, the command must not start. */
int audit_queue_exec(struct audit *audit, struct sandbox_id id, const Bus__ExecEvent *event, struct error *err);

/* Commits what is queued, so that a read sees it. On a full disk it stays queued. */
void audit_drain(struct audit *audit);

/* Removes what is older than the retention. `next_ms` gets when more will be, or 0. */
int audit_prune(struct audit *audit, uint64_t *next_ms, struct error *err);
