/* The steps that copy a sandbox's memory and disk: for a suspend, a snapshot or a fork. */
#include "services/vmm-worker/lifecycle/steps.h"

/* The disk is flushed here so that the pause has little left to wait for. */
static int draft_image(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct sandbox *sandbox = job->sandbox;
    struct storage *storage = machines_storage(sandbox->worker->machines);
    int r = machine_draft_image(sandbox->machine, sandbox->id.text, job->facts.last_image, &job->copy.image, err);
    return r < 0 ? r : storage_explain(storage, volume_flush(storage, job->facts.place.disk, err), err);
}
const struct step step_draft_image = { "draft_image", draft_image };

static int save_memory(struct job *job, struct deadline deadline, struct error *err)
{
    job->facts.last_image = job->copy.image.name;
    return machine_save(job->sandbox->machine, &job->copy.image, deadline, err);
}
const struct step step_save_memory = { "save_memory", save_memory };

/* A fork's image serves only VMs, which a crash of the host ends anyway. */
static int seal_image(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    int r = machine_seal_image(job->sandbox->machine, job->copy.image.name, !job->brood, err);
    job->copy.is_sealed = r == 0;
    return r;
}
const struct step step_seal_image = { "seal_image", seal_image };

static int keep_image(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct storage *storage = machines_storage(job->sandbox->worker->machines);
    int r = storage_explain(storage, volume_flush(storage, job->facts.place.disk, err), err);
    if (r < 0)
        return r;
    volume_evict(storage, job->copy.image.name);
    facts_drop_memory(&job->facts);
    job->facts.place.image = job->copy.image.name;
    job->facts.is_saved = true;
    return 0;
}
const struct step step_keep_image = { "keep_image", keep_image };

static int share_image(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    job->copy.image.name = job->facts.place.image;
    int r = machines_check_image(job->sandbox->worker->machines, job->copy.image.name, err);
    return r < 0 ? error_wrap(err, r, "the sandbox's saved memory is damaged") : 0;
}
const struct step step_share_image = { "share_image", share_image };

static int copy_disk(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct sandbox *sandbox = job->sandbox;
    return machines_clone_disk(sandbox->worker->machines, sandbox->id.text, job->facts.place.disk, &job->copy.disk,
                               err);
}
const struct step step_copy_disk = { "copy_disk", copy_disk };

/* The clock is set since the guest may have been paused instead of frozen. */
static int copy_live_disk(struct job *job, struct deadline deadline, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    int r = machine_clone_live_disk(sandbox->machine, sandbox->id.text, deadline, &job->copy.disk,
                                    &job->copy.standstill_us, err);
    if (r == 0)
        r = step_set_clock.run(job, deadline, err);
    channel_set_gate(sandbox->channel, r == 0);
    return r;
}
const struct step step_copy_live_disk = { "copy_live_disk", copy_live_disk, .asks_guest = true };

/* The copy is made, and the sandbox's clients need not wait for what is done with it. */
static int carry_on(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    job->copy.standstill_us = machine_standstill_us(job->sandbox->machine);
    channel_set_gate(job->sandbox->channel, true);
    return 0;
}
const struct step step_carry_on = { "carry_on", carry_on };

/* The VM stays paused, but to its clients the sandbox runs: here again after a mend, or on another host. */
static int hold_still(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    job->facts.is_paused = false;
    job->sandbox->needs_mending = true;
    return 0;
}
const struct step step_hold_still = { "hold_still", hold_still };
