/* The steps that the lifecycle table (table.c) is made of. They run on the sandbox's runner. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* One run through a list of steps. */
struct job {
    struct sandbox *sandbox;
    const char *operation_id;       /* NULL for what the worker does unasked. */
    struct facts facts;             /* The working copy. */
    struct machine_place before;    /* The volumes of these two are removed once the recorded facts do not name them. */
    struct machine_place abandoned; /* Of a working copy that was given up. */
};

struct step {
    const char *name;
    int (*run)(struct job *job, struct deadline deadline, struct error *err);
    bool is_optional; /* Its failure is only logged. */
    bool asks_guest;  /* It gets a quarter of the time, since a guest may never answer. */
};

extern const struct step step_check_request, step_check_update, step_apply_update, step_reserve;
extern const struct step step_create_vm, step_boot_vm, step_load_image, step_check_room, step_save_image;
extern const struct step step_pause_vm, step_resume_vm;
extern const struct step step_set_identity, step_set_clock, step_set_environment, step_flush_guest,
    step_shut_down_guest;
extern const struct step step_keep_authority, step_trust_authority;
extern const struct step step_change_policy, step_give_grants, step_withdraw_grants;
extern const struct step step_forget_memory, step_forget_disk, step_note_loss, step_record;
extern const struct step step_destroy_vm, step_remove_volumes;
