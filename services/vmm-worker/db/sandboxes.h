/* The stored sandboxes, and the one kind of transaction that changes them. */
#pragma once

#include "lib/data_key.h"
#include "services/vmm-worker/db/db.h"
#include "services/vmm-worker/db/facts.h"
#include "services/vmm-worker/db/withdrawals.h"

/* Its environment, network and audit log were stored before its VM ran. */
struct db_child {
    const Bus__Sandbox *record;
    const struct facts *facts;
};

/* Whatever is set happens together, with the copies for KV. */
struct db_change {
    const Bus__Sandbox *record; /* In the state DELETED it leaves history, audit and untiered snapshots. */
    const Bus__StoredEnvironment *environment; /* For a new sandbox, which also gets its audit log. */
    const Bus__StoredNetwork *network;
    const struct facts *facts;
    bool closes_sessions; /* Those that are open: their processes are gone. */

    bool changes_upload;                              /* The record names other bundles than before. */
    const Bus__Dossier *dossier;                      /* For a sandbox that comes from another host, with its record. */
    bool is_rewound;                                  /* It may have run on since the dossier was made. */
    const struct data_key *seals_with, *unseals_with; /* Its private rows. */

    const Bus__StoredSnapshot *snapshot;
    unsigned kept_count; /* In its tier. */
    const struct db_child *children;
    size_t child_count;
    const struct sandbox_id *unborn; /* Children that were given up: see db_forget_unborn(). */
    size_t unborn_count;

    const Bus__Operation *operation;
    Bus__Event__Kind event;              /* What has happened to the operation. */
    const ProtobufCMessage *request;     /* For a new operation: what it needs to run again. */
    const struct withdrawal *withdrawal; /* Due once the operation has ended. */
};

int db_apply(struct db *db, const char *sandbox_id, const struct db_change *change, struct error *err);

/* `visit` must not use the database. */
int db_list_sandboxes(struct db *db,
                      int (*visit)(void *context, const Bus__Sandbox *record, const struct facts *facts,
                                   struct error *err),
                      void *context, struct error *err);

int db_get_environment(struct db *db, const char *sandbox_id, Bus__StoredEnvironment **out, struct error *err);

int db_get_network(struct db *db, const char *sandbox_id, Bus__StoredNetwork **out, struct error *err);

/* Whether a sandbox or a snapshot has memory of that compatibility: 1, 0, or a negative errno. */
int db_has_memory(struct db *db, const char *compatibility, struct error *err);

/* Removes the owner key of a sandbox that is not here. */
int db_disown(struct db *db, const char *sandbox_id, struct error *err);

/* Removes all of a sandbox that another host has taken over, its history and audit log too. KV is told nothing.
 * It is metered until that time. */
int db_forget_sandbox(struct db *db, const char *sandbox_id, uint64_t at_ms, struct error *err);

/* Removes what was stored for the children of forks that never came to be. No fork may be under way. */
int db_forget_unborn(struct db *db, struct error *err);
