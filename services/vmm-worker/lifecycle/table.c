/* Steps change a working copy of the sandbox's facts. That copy is recorded by step_record, and after the last step.
 * A failed step and a dead worker are undone alike: the sandbox goes back to the recorded facts, whatever they do
 * not name is destroyed, and its VM is made to agree with them. After a crash the operation then runs again.
 *
 * So a row records before it destroys anything, and before it lets a saved disk run. */
#include "services/vmm-worker/lifecycle/table.h"

#include "lib/cleanup.h"

#define ACTION(name) BUS__OPERATION__ACTION__##name
#define STATE(name) BUS__SANDBOX__STATE__##name
#define IN(name) (1U << STATE(name))
#define SETTLED (IN(RUNNING) | IN(PAUSED) | IN(SUSPENDED) | IN(STOPPED) | IN(FAILED))

#define DISCARD &step_record, &step_destroy_vm, &step_remove_volumes
#define RESUME &step_resume_vm, &step_set_clock
#define RESTORE &step_reserve, &step_load_image, &step_record, RESUME

/* clang-format off */
const struct transition lifecycle_table[] = {
    { ACTION(CREATE), IN(CREATING), STATE(CREATING), STATE(RUNNING),
      .steps = { &step_check_request, &step_reserve, &step_create_vm, &step_keep_authority, &step_give_grants,
                 &step_set_identity } },

    /* From CREATING too: a delete that was cut short has already forgotten the disk. */
    { ACTION(DELETE), SETTLED | IN(CREATING), STATE(DELETING), STATE(DELETED),
      .steps = { &step_forget_memory, &step_forget_disk, DISCARD, &step_withdraw_grants } },
    { ACTION(DELETE), IN(DELETED), STATE(DELETED), STATE(DELETED) },

    /* The guest is flushed before it freezes, so that its files survive if its memory is later given up. */
    { ACTION(PAUSE), IN(RUNNING), STATE(PAUSING), STATE(PAUSED),
      .steps = { &step_flush_guest, &step_pause_vm } },
    { ACTION(PAUSE), IN(PAUSED), STATE(PAUSED), STATE(PAUSED) },

    { ACTION(SUSPEND), IN(RUNNING), STATE(SUSPENDING), STATE(SUSPENDED),
      .steps = { &step_check_room, &step_flush_guest, &step_pause_vm, &step_save_image, DISCARD } },
    { ACTION(SUSPEND), IN(PAUSED), STATE(SUSPENDING), STATE(SUSPENDED),
      .steps = { &step_check_room, &step_pause_vm, &step_save_image, DISCARD } },
    { ACTION(SUSPEND), IN(SUSPENDED), STATE(SUSPENDED), STATE(SUSPENDED) },

    { ACTION(WAKE), IN(PAUSED), STATE(RESUMING), STATE(RUNNING), .steps = { RESUME } },
    { ACTION(WAKE), IN(SUSPENDED), STATE(RESTORING), STATE(RUNNING), .steps = { RESTORE } },
    { ACTION(WAKE), IN(RUNNING), STATE(RUNNING), STATE(RUNNING) },

    { ACTION(RESUME), IN(PAUSED), STATE(RESUMING), STATE(RUNNING), .steps = { RESUME } },
    { ACTION(RESUME), IN(RUNNING), STATE(RUNNING), STATE(RUNNING) },

    { ACTION(RESTORE), IN(SUSPENDED), STATE(RESTORING), STATE(RUNNING), .steps = { RESTORE } },
    { ACTION(RESTORE), IN(RUNNING), STATE(RUNNING), STATE(RUNNING) },

    { ACTION(STOP), IN(RUNNING) | IN(PAUSED), STATE(STOPPING), STATE(STOPPED),
      .steps = { &step_shut_down_guest, &step_forget_memory, DISCARD } },
    { ACTION(STOP), IN(SUSPENDED) | IN(FAILED), STATE(STOPPING), STATE(STOPPED),
      .steps = { &step_forget_memory, DISCARD } },
    { ACTION(STOP), IN(STOPPED), STATE(STOPPED), STATE(STOPPED) },

    { ACTION(KILL), SETTLED & ~IN(STOPPED), STATE(STOPPING), STATE(STOPPED),
      .steps = { &step_forget_memory, DISCARD } },
    { ACTION(KILL), IN(STOPPED), STATE(STOPPED), STATE(STOPPED) },

    { ACTION(START), IN(STOPPED) | IN(FAILED), STATE(STARTING), STATE(RUNNING),
      .steps = { &step_reserve, &step_boot_vm, &step_trust_authority, &step_set_identity } },
    { ACTION(START), IN(RUNNING), STATE(RUNNING), STATE(RUNNING) },

    { ACTION(UPDATE), SETTLED, .keeps_state = true,
      .steps = { &step_check_update, &step_change_policy, &step_apply_update, &step_set_environment } },
};
/* clang-format on */

const size_t lifecycle_table_size = ARRAY_SIZE(lifecycle_table);

const struct step *const lifecycle_mend_running[] = { RESUME, NULL };
const struct step *const lifecycle_mend_paused[] = { &step_pause_vm, NULL };
const struct step *const lifecycle_lose_vm[] = { &step_note_loss, &step_destroy_vm, &step_remove_volumes, NULL };
const struct step *const lifecycle_undo[] = { &step_destroy_vm, &step_remove_volumes, &step_withdraw_grants, NULL };

const struct transition *lifecycle_find(Bus__Sandbox__State state, Bus__Operation__Action action)
{
    for (size_t i = 0; i < lifecycle_table_size; i++)
        if (lifecycle_table[i].action == action && lifecycle_table[i].from & 1U << state)
            return &lifecycle_table[i];
    return NULL;
}
