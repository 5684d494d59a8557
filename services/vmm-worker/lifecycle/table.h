/* The lifecycle: which steps each action takes from each state. */
#pragma once

#include "services/vmm-worker/lifecycle/steps.h"

#define TRANSITION_STEPS_MAX 14

/* For the actions that take a snapshot or start from one: which kind. A rollback that ends stopped is plain. */
enum variant { VARIANT_PLAIN, VARIANT_DISK, VARIANT_FULL };

struct transition {
    Bus__Operation__Action action;
    unsigned from;              /* A bit for each state. */
    Bus__Sandbox__State during; /* What the sandbox shows while the steps run. */
    Bus__Sandbox__State to;
    bool keeps_state; /* Then `during` and `to` do not count. */
    enum variant variant;
    const struct step *steps[TRANSITION_STEPS_MAX + 1]; /* Ends with NULL. */
};

extern const struct transition lifecycle_table[];
extern const size_t lifecycle_table_size;

/* NULL if the action is impossible in that state, which is one that facts_state() gives, or DELETED. */
const struct transition *lifecycle_find(Bus__Sandbox__State state, Bus__Operation__Action action, enum variant variant);

/* What the worker does unasked. Each list ends with NULL. */
extern const struct step *const lifecycle_mend_running[];
extern const struct step *const lifecycle_mend_paused[];
extern const struct step *const lifecycle_lose_vm[];
extern const struct step *const lifecycle_undo[];
extern const struct step *const lifecycle_copy_live_disk[];
extern const struct step *const lifecycle_copy_still_disk[];

/* For an upload of a sandbox with a VM, and for loading one on another host. */
extern const struct step *const lifecycle_upload_running[];
extern const struct step *const lifecycle_upload_paused[];
extern const struct step *const lifecycle_upload_leaving[];
extern const struct step *const lifecycle_load_arrival[];

/* Of each child of a fork. */
extern const struct step *const lifecycle_load_child[];
extern const struct step *const lifecycle_start_child[];
