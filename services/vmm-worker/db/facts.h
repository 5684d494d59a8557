/* What exists on this host for one sandbox. Its state follows from these, so after a failure or a crash the worker
 * needs only the facts that it last recorded. */
#pragma once

#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/machine/machine.h"

struct facts {
    struct machine_place place; /* Its slot counts only with a VM. */
    bool has_vm;
    bool is_paused;
    bool is_saved;           /* The disk has not run since the image was saved. Only then may it be restored. */
    uint32_t epoch;          /* How many times it has booted. */
    bool owes_environment;   /* The guest may lack the placeholders of the policy in force. */
    char failure_reason[32]; /* Why the VM was lost, or empty. */
    char failure_message[512];
};

/* Never a passing state such as PAUSING. CREATING means that there is no disk. */
Bus__Sandbox__State facts_state(const struct facts *facts);

/* The VM is gone, and its memory with it. */
void facts_drop_memory(struct facts *facts);
void facts_set_failure(struct facts *facts, const char *reason, const char *message);

/* The result points into the facts. */
Bus__StoredFacts facts_to_stored(const struct facts *facts);
struct facts facts_from_stored(const Bus__StoredFacts *stored);
