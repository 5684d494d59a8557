/* Numbers, chains and seals audit records (lib/audit_chain.h). The seal is signed as records are written, never as they
 * are read, so an edit of the database is not vouched for. */
#pragma once

#include "lib/audit_chain.h"
#include "services/vmm-worker/db/db.h"

struct ledger {
    struct db *db;
    EVP_PKEY *key;
    uint64_t records_max; /* Of one sandbox. */
    char public_key[AUDIT_PUBLIC_KEY_SIZE];
};

/* Adds an array of records, which gain their place in the chain. If an earlier call had the same `once`, this does
 * nothing; it may be NULL. -ENOENT if the sandbox has no log. */
int ledger_append(const struct ledger *ledger, const char *sandbox_id, json_t *records, const char *once,
                  struct error *err);

/* Starts a child's log with that record, chained to its parent's last, which it names. A log that has begun stays. */
int ledger_branch(const struct ledger *ledger, const char *parent_id, const char *child_id, json_t *record,
                  struct error *err);

/* Signs anew a seal that another host, whose key that is, has signed. `out` is from malloc. */
int ledger_take_over(const struct ledger *ledger, const char *sandbox_id, const char *seal, const char *public_key,
                     char **out, struct error *err);

/* Removes what was stored by then. `oldest_ms` gets the time of the oldest that is left, or 0. */
int ledger_prune(const struct ledger *ledger, uint64_t stored_by_ms, uint64_t *oldest_ms, struct error *err);
