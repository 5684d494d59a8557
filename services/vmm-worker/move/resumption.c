#include "services/vmm-worker/move/resumption.h"

#define STATE(name) BUS__SANDBOX__STATE__##name

/* Times the generation: beyond the epochs that the lost host, or an earlier recovery from this upload, has used. */
#define EPOCHS_SKIPPED 16

/* An operation that was under way counts as not begun, unless it gives something up. */
static Bus__Sandbox__State settled(Bus__Sandbox__State state)
{
    switch (state) {
    case STATE(PAUSED):
    case STATE(SUSPENDED):
    case STATE(STOPPED):
    case STATE(FAILED):
        return state;
    case STATE(STOPPING):
    case STATE(DELETING):
        return STATE(STOPPED);
    default:
        return STATE(RUNNING);
    }
}

struct resumption resumption_plan(const Bus__Sandbox *newest, uint64_t generation, bool gives_up_memory,
                                  struct facts *facts)
{
    Bus__Sandbox__State wanted = settled(newest->state);
    bool is_awake = wanted == STATE(RUNNING) || wanted == STATE(PAUSED);
    bool is_resized = newest->resources->vcpu != facts->place.size.vcpus ||
                      newest->resources->memory_mib != facts->place.size.memory_mib;
    struct resumption plan = { .is_rewound = !newest->upload->is_released || gives_up_memory,
                               .wants_deletion = newest->state == STATE(DELETING) };
    if (gives_up_memory || is_resized || !(is_awake || wanted == STATE(SUSPENDED)))
        facts_drop_memory(facts);
    facts->is_frozen = false;

    if (plan.is_rewound) {
        facts->epoch += (uint32_t)(EPOCHS_SKIPPED * generation);
        facts->owes_environment = true;
        facts_set_failure(facts, "", "");
        if (wanted == STATE(FAILED))
            facts_set_failure(facts, newest->failure_reason, newest->failure_message);
    }
    if (is_awake && !facts->is_saved && !facts->owes_recovery) {
        facts_set_failure(facts, REASON_HOST_LOST, "its host was lost");
        facts->owes_recovery = true;
    }
    plan.wants_wake = wanted == STATE(RUNNING) && facts->is_saved && facts->is_stowed;
    plan.state = is_awake && facts->is_saved && !facts->is_stowed ? wanted : facts_state(facts);
    return plan;
}
