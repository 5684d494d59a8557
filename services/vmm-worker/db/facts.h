/* What exists on this host for one sandbox. Its state follows from these, so after a failure or a crash the worker
 * needs only the facts that it last recorded. */
#pragma once

#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/machine/machine.h"

struct facts {
    struct machine_place place;    /* Its slot counts only with a VM. */
    struct volume_name last_image; /* What its VM was last saved to, and ran on from. The next save starts there. */
    bool has_vm;
    bool is_paused;
    bool is_saved;           /* The disk has not run since the image was saved. Only then may it be restored. */
    uint32_t epoch;          /* Rises with each boot and each rollback. */
    bool owes_environment;   /* The guest may lack its identity, or the placeholders of the policy in force. */
    char failure_reason[32]; /* Why the VM was lost, or empty. */
    char failure_message[512];
    bool owes_recovery;  /* From that loss. */
    uint32_t loss_count; /* In a row. */
    uint64_t lost_at_ms;
    struct operation_id rolled_back_by; /* The latest rollback that has taken effect. */
    struct snapshot_id rolled_back_to;

    struct uploaded_volumes {
        struct volume_name disk, image;
    } uploaded;       /* As the store has them. The next upload sends what differs. */
    bool is_uploaded; /* It has no VM, and has not run since those were taken. */
    bool is_stowed;   /* It is sealed in the store. Its volumes are only names, and its private rows are sealed. */
    bool is_frozen;   /* Another host has it, or is about to. Its VM stands still, whatever `is_paused` says. */
    struct operation_id refused_move;
};

#define FACTS_VOLUMES 6

/* Some may be empty. */
void facts_list_volumes(const struct facts *facts, struct volume_name out[FACTS_VOLUMES]);

/* Never a passing state such as PAUSING. CREATING means that there is no disk, and STARTING that a recovery is owed. */
Bus__Sandbox__State facts_state(const struct facts *facts);

/* The VM is gone, and its memory with it. */
void facts_drop_memory(struct facts *facts);
void facts_set_failure(struct facts *facts, const char *reason, const char *message);

/* The result points into the facts. */
Bus__StoredFacts facts_to_stored(const struct facts *facts);
struct facts facts_from_stored(const Bus__StoredFacts *stored);
