/* The steps that the lifecycle table (table.c) is made of. They run on the sandbox's runner. */
#pragma once

#include "lib/buffer.h"
#include "services/vmm-worker/lifecycle/sandbox.h"

/* What a snapshot is to be. Text may be NULL. */
struct snapshot_order {
    struct snapshot_id id;
    bool is_full;
    const char *label;
    const char *tier;
    unsigned kept_count; /* In that tier. */
    const char *template_name, *template_digest;
    uint64_t commands_cpu_us;
};

/* One run through a list of steps. Every volume that it makes is held by its sandbox, who lets go at the end of all
 * that the recorded facts do not name. */
struct job {
    struct sandbox *sandbox;
    const char *operation_id; /* NULL for what the worker does unasked. */
    struct facts facts;       /* The working copy. */
    uint64_t started_at_ms;

    /* What it was asked, as far as its action has them. */
    void *request;               /* The message that was stored with the operation. */
    Bus__StoredSnapshot *source; /* To make the sandbox from. */
    struct snapshot_order order;

    /* The sandbox at one instant. */
    struct {
        struct volume_name disk;
        struct image_draft image;
        bool is_sealed;
        uint64_t standstill_us;
    } copy;

    struct machine *replaced; /* The VM of the recorded facts, while another is tried in its place. */
    const char *break_cause;  /* Why the guest that clients were talking to is no more, or NULL. */

    /* These are recorded with the result. */
    Bus__StoredSnapshot *snapshot;
    struct brood *brood;
    bool owes_withdrawal; /* No broker has heard that its grants are withdrawn. */

    struct buffer unborn; /* The struct sandbox_id of each child that was given up. */
};

struct step {
    const char *name;
    int (*run)(struct job *job, struct deadline deadline, struct error *err);
    bool is_optional; /* Its failure is only logged. */
    bool asks_guest;  /* It gets a quarter of the time, since a guest may never answer. */
};

extern const struct step step_check_request, step_check_update, step_apply_update, step_reserve;
extern const struct step step_enable_rolling, step_disable_rolling;
extern const struct step step_create_vm, step_boot_vm, step_prefetch_image, step_load_image, step_check_room;
extern const struct step step_pause_vm, step_resume_vm, step_set_vm_aside, step_retire_vm;
extern const struct step step_set_identity, step_set_clock, step_set_environment, step_flush_guest,
    step_shut_down_guest;
extern const struct step step_draft_image, step_save_memory, step_seal_image, step_keep_image, step_share_image;
extern const struct step step_copy_disk, step_copy_live_disk, step_carry_on;
extern const struct step step_check_quota, step_keep_snapshot, step_take_disk, step_take_memory;
extern const struct step step_conceive_children, step_prefetch_copy, step_start_children;
extern const struct step step_keep_authority, step_inherit_authority, step_trust_authority;
extern const struct step step_change_policy, step_give_grants, step_withdraw_grants;
extern const struct step step_forget_memory, step_forget_disk, step_note_loss, step_record, step_record_rollback;
extern const struct step step_destroy_vm, step_remove_volumes;
extern const struct step step_fetch, step_stow, step_upload_copy, step_hold_still;

/* The list ends with NULL. It stops at the first that fails and is not optional. */
int steps_run(struct job *job, const struct step *const *steps, struct error *err);

/* For a write that completes what cannot be taken back. If it failed for want of room and there is time, this waits a
 * little and returns true. */
bool step_outwait_full_disk(int result, struct deadline deadline);
