#include "services/vmm-worker/db/facts.h"

#include "lib/text.h"

#include <string.h>

Bus__Sandbox__State facts_state(const struct facts *facts)
{
    if (!facts->place.disk.text[0])
        return BUS__SANDBOX__STATE__CREATING;
    if (facts->has_vm)
        return facts->is_paused ? BUS__SANDBOX__STATE__PAUSED : BUS__SANDBOX__STATE__RUNNING;
    if (facts->is_saved)
        return BUS__SANDBOX__STATE__SUSPENDED;
    if (facts->owes_recovery)
        return BUS__SANDBOX__STATE__STARTING;
    return facts->failure_reason[0] ? BUS__SANDBOX__STATE__FAILED : BUS__SANDBOX__STATE__STOPPED;
}

void facts_drop_memory(struct facts *facts)
{
    facts->has_vm = facts->is_paused = facts->is_saved = false;
    facts->place.image = facts->last_image = (struct volume_name){ 0 };
}

void facts_list_volumes(const struct facts *facts, struct volume_name out[FACTS_VOLUMES])
{
    memset(out, 0, FACTS_VOLUMES * sizeof(*out));
    out[0] = facts->place.kernel;
    if (facts->is_stowed)
        return;
    out[1] = facts->place.disk;
    out[2] = facts->place.image;
    out[3] = facts->last_image;
    out[4] = facts->uploaded.disk;
    out[5] = facts->uploaded.image;
}

void facts_set_failure(struct facts *facts, const char *reason, const char *message)
{
    facts->owes_recovery = false;
    text_copy(facts->failure_reason, sizeof(facts->failure_reason), reason);
    /* A cause may quote the guest's console, and a cut must not split a character. */
    text_escape(message, strlen(message), facts->failure_message, sizeof(facts->failure_message));
}

Bus__StoredFacts facts_to_stored(const struct facts *facts)
{
    Bus__StoredFacts stored = BUS__STORED_FACTS__INIT;
    stored.has_vm = facts->has_vm;
    stored.is_paused = facts->is_paused;
    stored.is_saved = facts->is_saved;
    stored.epoch = facts->epoch;
    stored.owes_environment = facts->owes_environment;
    stored.slot = facts->place.slot;
    stored.vcpus = facts->place.size.vcpus;
    stored.memory_mib = facts->place.size.memory_mib;
    stored.disk_mib = facts->place.size.disk_mib;
    stored.disk = facts->place.disk.text;
    stored.image = facts->place.image.text;
    stored.kernel = facts->place.kernel.text;
    stored.failure_reason = facts->failure_reason;
    stored.failure_message = facts->failure_message;
    stored.last_image = facts->last_image.text;
    stored.owes_recovery = facts->owes_recovery;
    stored.loss_count = facts->loss_count;
    stored.lost_at_ms = facts->lost_at_ms;
    stored.rolled_back_by = facts->rolled_back_by.text;
    stored.rolled_back_to = facts->rolled_back_to.text;
    stored.uploaded_disk = facts->uploaded.disk.text;
    stored.uploaded_image = facts->uploaded.image.text;
    stored.is_uploaded = facts->is_uploaded;
    stored.is_stowed = facts->is_stowed;
    stored.is_frozen = facts->is_frozen;
    stored.refused_move = facts->refused_move.text;
    return stored;
}

struct facts facts_from_stored(const Bus__StoredFacts *stored)
{
    struct facts facts = {
        .place = { .slot = stored->slot, .size = { stored->vcpus, stored->memory_mib, stored->disk_mib } },
        .has_vm = stored->has_vm,
        .is_paused = stored->is_paused,
        .is_saved = stored->is_saved,
        .epoch = stored->epoch,
        .owes_environment = stored->owes_environment,
        .owes_recovery = stored->owes_recovery,
        .loss_count = stored->loss_count,
        .lost_at_ms = stored->lost_at_ms,
        .is_uploaded = stored->is_uploaded,
        .is_stowed = stored->is_stowed,
        .is_frozen = stored->is_frozen,
    };
    text_copy(facts.uploaded.disk.text, ID_SIZE, stored->uploaded_disk);
    text_copy(facts.uploaded.image.text, ID_SIZE, stored->uploaded_image);
    text_copy(facts.refused_move.text, ID_SIZE, stored->refused_move);
    text_copy(facts.place.disk.text, ID_SIZE, stored->disk);
    text_copy(facts.place.image.text, ID_SIZE, stored->image);
    text_copy(facts.place.kernel.text, ID_SIZE, stored->kernel);
    text_copy(facts.last_image.text, ID_SIZE, stored->last_image);
    text_copy(facts.rolled_back_by.text, ID_SIZE, stored->rolled_back_by);
    text_copy(facts.rolled_back_to.text, ID_SIZE, stored->rolled_back_to);
    text_copy(facts.failure_reason, sizeof(facts.failure_reason), stored->failure_reason);
    text_copy(facts.failure_message, sizeof(facts.failure_message), stored->failure_message);
    return facts;
}
