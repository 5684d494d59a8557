/* Steps change a working copy of the sandbox's facts. That copy is recorded by step_record, and after the last step.
 * A failed step and a dead worker are undone alike: the sandbox goes back to the recorded facts, whatever they do
 * not name is destroyed, and its VM is made to agree with them. After a crash the operation then runs again.
 *
 * So a row records before it destroys anything, and before it lets a saved disk run. One that needs the volumes of a
 * sandbox with no VM starts with step_fetch, since it may be stowed. */
#include "services/vmm-worker/lifecycle/table.h"

#include "lib/cleanup.h"

#define ACTION(name) BUS__OPERATION__ACTION__##name
#define STATE(name) BUS__SANDBOX__STATE__##name
#define IN(name) (1U << STATE(name))
#define SETTLED (IN(RUNNING) | IN(PAUSED) | IN(SUSPENDED) | IN(STOPPED) | IN(FAILED) | IN(STARTING))

#define DISCARD &step_record, &step_destroy_vm, &step_remove_volumes
#define RESUME &step_resume_vm, &step_set_clock
#define RESTORE &step_fetch, &step_reserve, &step_prefetch_image, &step_load_image, &step_record, RESUME
#define BOOT &step_fetch, &step_reserve, &step_boot_vm, &step_trust_authority, &step_set_identity
#define SAVE &step_draft_image, &step_pause_vm, &step_save_memory
#define INHERIT &step_check_request, &step_check_room, &step_reserve, &step_inherit_authority, &step_give_grants

/* Memory and disk are copied within one pause, so they show the same instant. All else happens outside it. */
#define COPY_RUNNING &step_pause_vm, &step_save_memory, &step_copy_disk, RESUME, &step_carry_on, &step_seal_image
#define COPY_PAUSED &step_pause_vm, &step_save_memory, &step_copy_disk, &step_seal_image
#define COPY_SUSPENDED &step_share_image, &step_copy_disk

#define ADMIT_SNAPSHOT &step_check_quota, &step_check_room
#define FULL_OF_RUNNING ADMIT_SNAPSHOT, &step_flush_guest, &step_draft_image, COPY_RUNNING, &step_keep_snapshot
#define FULL_OF_PAUSED ADMIT_SNAPSHOT, &step_draft_image, COPY_PAUSED, &step_keep_snapshot
#define FULL_OF_SUSPENDED &step_fetch, ADMIT_SNAPSHOT, COPY_SUSPENDED, &step_keep_snapshot

/* clang-format off */
const struct transition lifecycle_table[] = {
    { ACTION(CREATE), IN(CREATING), STATE(CREATING), STATE(RUNNING),
      .steps = { &step_check_request, &step_reserve, &step_create_vm, &step_keep_authority, &step_give_grants,
                 &step_set_identity } },
    { ACTION(CREATE), IN(CREATING), STATE(CREATING), STATE(RUNNING), .variant = VARIANT_DISK,
      .steps = { INHERIT, &step_take_disk, &step_boot_vm, &step_trust_authority, &step_set_clock } },
    { ACTION(CREATE), IN(CREATING), STATE(CREATING), STATE(RUNNING), .variant = VARIANT_FULL,
      .steps = { &step_prefetch_image, INHERIT, &step_take_disk, &step_take_memory, &step_load_image, RESUME } },

    /* From CREATING too: a delete that was cut short has already forgotten the disk. */
    { ACTION(DELETE), SETTLED | IN(CREATING), STATE(DELETING), STATE(DELETED),
      .steps = { &step_forget_memory, &step_forget_disk, DISCARD, &step_withdraw_grants } },
    { ACTION(DELETE), IN(DELETED), STATE(DELETED), STATE(DELETED) },

    /* The guest is flushed before it freezes, so that its files survive if its memory is later given up. */
    { ACTION(PAUSE), IN(RUNNING), STATE(PAUSING), STATE(PAUSED),
      .steps = { &step_flush_guest, &step_pause_vm } },
    { ACTION(PAUSE), IN(PAUSED), STATE(PAUSED), STATE(PAUSED) },

    { ACTION(SUSPEND), IN(RUNNING), STATE(SUSPENDING), STATE(SUSPENDED),
      .steps = { &step_check_room, &step_flush_guest, SAVE, &step_seal_image, &step_keep_image, DISCARD,
                 &step_stow } },
    { ACTION(SUSPEND), IN(PAUSED), STATE(SUSPENDING), STATE(SUSPENDED),
      .steps = { &step_check_room, SAVE, &step_seal_image, &step_keep_image, DISCARD, &step_stow } },
    { ACTION(SUSPEND), IN(SUSPENDED), STATE(SUSPENDED), STATE(SUSPENDED), .steps = { &step_stow } },

    { ACTION(WAKE), IN(PAUSED), STATE(RESUMING), STATE(RUNNING), .steps = { RESUME } },
    { ACTION(WAKE), IN(SUSPENDED), STATE(RESTORING), STATE(RUNNING), .steps = { RESTORE } },
    { ACTION(WAKE), IN(RUNNING), STATE(RUNNING), STATE(RUNNING) },

    { ACTION(RESUME), IN(PAUSED), STATE(RESUMING), STATE(RUNNING), .steps = { RESUME } },
    { ACTION(RESUME), IN(RUNNING), STATE(RUNNING), STATE(RUNNING) },

    { ACTION(RESTORE), IN(SUSPENDED), STATE(RESTORING), STATE(RUNNING), .steps = { RESTORE } },
    { ACTION(RESTORE), IN(RUNNING), STATE(RUNNING), STATE(RUNNING) },

    { ACTION(STOP), IN(RUNNING) | IN(PAUSED), STATE(STOPPING), STATE(STOPPED),
      .steps = { &step_shut_down_guest, &step_forget_memory, DISCARD } },
    { ACTION(STOP), IN(SUSPENDED) | IN(FAILED) | IN(STARTING), STATE(STOPPING), STATE(STOPPED),
      .steps = { &step_forget_memory, DISCARD } },
    { ACTION(STOP), IN(STOPPED), STATE(STOPPED), STATE(STOPPED) },

    { ACTION(KILL), SETTLED & ~IN(STOPPED), STATE(STOPPING), STATE(STOPPED),
      .steps = { &step_forget_memory, DISCARD } },
    { ACTION(KILL), IN(STOPPED), STATE(STOPPED), STATE(STOPPED) },

    { ACTION(START), IN(STOPPED) | IN(FAILED) | IN(STARTING), STATE(STARTING), STATE(RUNNING), .steps = { BOOT } },
    { ACTION(START), IN(RUNNING), STATE(RUNNING), STATE(RUNNING) },

    { ACTION(UPDATE), SETTLED, .keeps_state = true,
      .steps = { &step_check_update, &step_change_policy, &step_apply_update, &step_set_environment } },

    { ACTION(RECOVER), IN(STARTING), STATE(STARTING), STATE(RUNNING), .steps = { BOOT } },
    { ACTION(RECOVER), SETTLED & ~IN(STARTING), .keeps_state = true },

    { ACTION(SNAPSHOT), IN(RUNNING), .keeps_state = true, .variant = VARIANT_DISK,
      .steps = { ADMIT_SNAPSHOT, &step_flush_guest, &step_copy_live_disk, &step_keep_snapshot } },
    { ACTION(SNAPSHOT), SETTLED & ~IN(RUNNING), .keeps_state = true, .variant = VARIANT_DISK,
      .steps = { &step_fetch, ADMIT_SNAPSHOT, &step_copy_disk, &step_keep_snapshot } },
    { ACTION(SNAPSHOT), IN(RUNNING), .keeps_state = true, .variant = VARIANT_FULL, .steps = { FULL_OF_RUNNING } },
    { ACTION(SNAPSHOT), IN(PAUSED), .keeps_state = true, .variant = VARIANT_FULL, .steps = { FULL_OF_PAUSED } },
    { ACTION(SNAPSHOT), IN(SUSPENDED), .keeps_state = true, .variant = VARIANT_FULL, .steps = { FULL_OF_SUSPENDED } },

    { ACTION(CHECKPOINT), IN(RUNNING), STATE(SUSPENDING), STATE(RUNNING), .steps = { FULL_OF_RUNNING } },
    { ACTION(CHECKPOINT), IN(PAUSED), STATE(SUSPENDING), STATE(PAUSED), .steps = { FULL_OF_PAUSED } },
    { ACTION(CHECKPOINT), IN(SUSPENDED), .keeps_state = true, .steps = { FULL_OF_SUSPENDED } },

    { ACTION(ENABLE_SNAPSHOTS), SETTLED, .keeps_state = true, .steps = { &step_enable_rolling } },
    { ACTION(DISABLE_SNAPSHOTS), SETTLED, .keeps_state = true, .steps = { &step_disable_rolling } },

    /* The old VM and disk stay until the new ones are recorded. */
    { ACTION(ROLLBACK), SETTLED, STATE(STOPPING), STATE(STOPPED),
      .steps = { &step_fetch, &step_check_room, &step_take_disk, &step_record_rollback, &step_destroy_vm,
                 &step_remove_volumes } },
    { ACTION(ROLLBACK), SETTLED, STATE(STARTING), STATE(RUNNING), .variant = VARIANT_DISK,
      .steps = { &step_fetch, &step_check_room, &step_reserve, &step_take_disk, &step_set_vm_aside, &step_boot_vm,
                 &step_record_rollback, &step_retire_vm, &step_trust_authority, &step_set_clock } },
    { ACTION(ROLLBACK), SETTLED, STATE(RESTORING), STATE(RUNNING), .variant = VARIANT_FULL,
      .steps = { &step_fetch, &step_prefetch_image, &step_check_room, &step_reserve, &step_take_disk,
                 &step_take_memory, &step_set_vm_aside, &step_load_image, &step_record_rollback, &step_retire_vm,
                 RESUME } },

    /* The guest is not flushed: what it has yet to write is in the memory that its children get. */
    { ACTION(FORK), IN(RUNNING), .keeps_state = true,
      .steps = { &step_check_room, &step_conceive_children, &step_draft_image, &step_prefetch_copy, COPY_RUNNING,
                 &step_start_children } },
    { ACTION(FORK), IN(PAUSED), .keeps_state = true,
      .steps = { &step_check_room, &step_conceive_children, &step_draft_image, &step_prefetch_copy, COPY_PAUSED,
                 &step_start_children } },
    { ACTION(FORK), IN(SUSPENDED), .keeps_state = true,
      .steps = { &step_fetch, &step_check_room, &step_conceive_children, COPY_SUSPENDED, &step_prefetch_copy,
                 &step_start_children } },
};
/* clang-format on */

const size_t lifecycle_table_size = ARRAY_SIZE(lifecycle_table);

const struct step *const lifecycle_mend_running[] = { RESUME, NULL };
const struct step *const lifecycle_mend_paused[] = { &step_pause_vm, NULL };
const struct step *const lifecycle_lose_vm[] = { &step_note_loss, &step_destroy_vm, &step_remove_volumes, NULL };
const struct step *const lifecycle_undo[] = { &step_destroy_vm, &step_remove_volumes, NULL };
const struct step *const lifecycle_copy_live_disk[] = { &step_flush_guest, &step_copy_live_disk, NULL };
const struct step *const lifecycle_copy_still_disk[] = { &step_fetch, &step_copy_disk, NULL };

#define FLUSH_AND_DRAFT &step_check_room, &step_flush_guest, &step_draft_image
#define UPLOAD &step_upload_copy, &step_record, NULL
const struct step *const lifecycle_upload_running[] = { FLUSH_AND_DRAFT, COPY_RUNNING, UPLOAD };
const struct step *const lifecycle_upload_paused[] = { &step_check_room, &step_draft_image, COPY_PAUSED, UPLOAD };
const struct step *const lifecycle_upload_leaving[] = { FLUSH_AND_DRAFT, COPY_PAUSED, &step_hold_still, UPLOAD };
const struct step *const lifecycle_load_arrival[] = { &step_prefetch_image, &step_load_image, NULL };

const struct step *const lifecycle_load_child[] = { &step_give_grants, &step_load_image, NULL };
const struct step *const lifecycle_start_child[] = { RESUME, NULL };

const struct transition *lifecycle_find(Bus__Sandbox__State state, Bus__Operation__Action action, enum variant variant)
{
    for (size_t i = 0; i < lifecycle_table_size; i++)
        if (lifecycle_table[i].action == action && lifecycle_table[i].variant == variant &&
            lifecycle_table[i].from & 1U << state)
            return &lifecycle_table[i];
    return NULL;
}
