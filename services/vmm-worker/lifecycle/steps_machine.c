/* The steps that act on a sandbox's VM and volumes. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/lifecycle/steps.h"
#include "services/vmm-worker/network/peers.h"
#include "services/vmm-worker/network/policy.h"
#include "services/vmm-worker/snapshot/archive.h"
#include "services/vmm-worker/snapshot/store.h"
#include "services/vmm-worker/tenancy/bookkeeper.h"

#include <string.h>

#define TEMPLATE_NAME_SIZE 256

static int take_machine(struct job *job, struct machine *machine, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    sandbox_swap_machine(sandbox, machine);
    job->facts.place = *machine_place(machine);
    job->facts.has_vm = true;
    job->facts.is_saved = job->facts.is_uploaded = false;
    facts_set_failure(&job->facts, "", "");

    struct volume_name volumes[FACTS_VOLUMES];
    facts_list_volumes(&job->facts, volumes);
    return machines_hold_volumes(sandbox->worker->machines, sandbox->id.text, volumes, FACTS_VOLUMES, err);
}

static int create_vm(struct job *job, struct deadline deadline, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    char template_name[TEMPLATE_NAME_SIZE];
    {
        LOCK_SCOPE(&sandbox->record_lock);
        text_copy(template_name, sizeof(template_name), sandbox->record->template_name);
    }
    struct machine *machine;
    int r = machine_create(sandbox->worker->machines, template_name, job->facts.place.size, sandbox->channel, deadline,
                           &machine, err);
    return r < 0 ? r : take_machine(job, machine, err);
}
const struct step step_create_vm = { "create_vm", create_vm };

static int boot_vm(struct job *job, struct deadline deadline, struct error *err)
{
    struct machine *machine;
    int r =
        machine_boot(job->sandbox->worker->machines, &job->facts.place, job->sandbox->channel, deadline, &machine, err);
    return r < 0 ? r : take_machine(job, machine, err);
}
const struct step step_boot_vm = { "boot_vm", boot_vm };

static int prefetch_image(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    machines_prefetch_image(job->sandbox->worker->machines,
                            job->source ? snapshot_volumes_of(job->source).image : job->facts.place.image);
    return 0;
}
const struct step step_prefetch_image = { "prefetch_image", prefetch_image };

/* The VM comes paused, so until the next record the image still matches the disk. */
static int load_image(struct job *job, struct deadline deadline, struct error *err)
{
    struct machine *machine;
    int r = machine_restore(job->sandbox->worker->machines, &job->facts.place, job->sandbox->channel, deadline,
                            &machine, err);
    if (r < 0)
        return r;
    job->facts.is_paused = true;
    return take_machine(job, machine, err);
}
const struct step step_load_image = { "load_image", load_image };

static int check_room(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    return machines_check_room(job->sandbox->worker->machines, err);
}
const struct step step_check_room = { "check_room", check_room };

/* It runs on, out of its clients' reach, until its successor is recorded. */
static int set_vm_aside(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    /* This audits what its firewall has refused. */
    peers_count(job->sandbox, &(Bus__Counters)BUS__COUNTERS__INIT);
    channel_disconnect(job->sandbox->channel);
    job->replaced = sandbox_swap_machine(job->sandbox, NULL);
    return 0;
}
const struct step step_set_vm_aside = { "set_vm_aside", set_vm_aside };

static int retire_vm(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    bookkeeper_read_tap(job->sandbox, job->replaced, true);
    machine_retire(TAKE(job->replaced));
    job->sandbox->audited_packet_count = 0;
    job->break_cause = "its guest is now that of a snapshot";
    return 0;
}
const struct step step_retire_vm = { "retire_vm", retire_vm };

static int pause_vm(struct job *job, struct deadline deadline, struct error *err)
{
    job->facts.is_paused = true;
    int r = machine_pause(job->sandbox->machine, deadline, err);
    job->sandbox->needs_mending = r < 0;
    return r;
}
const struct step step_pause_vm = { "pause_vm", pause_vm };

static int resume_vm(struct job *job, struct deadline deadline, struct error *err)
{
    job->facts.is_paused = false;
    return machine_resume(job->sandbox->machine, deadline, err);
}
const struct step step_resume_vm = { "resume_vm", resume_vm, .asks_guest = true };

static int refresh(struct job *job, Guest__Identity *identity, struct deadline deadline, struct error *err)
{
    int r = machine_refresh(job->sandbox->machine, identity, deadline, err);
    job->sandbox->needs_mending = r < 0;
    return r;
}

/* The 32 hex digits of the sandbox's UUID, so that it is the same after every boot. */
static void derive_machine_id(const struct sandbox_id *id, char out[ID_SIZE])
{
    for (const char *c = strchr(id->text, '_') + 1; *c; c++)
        if (*c != '-')
            *out++ = *c;
    *out = '\0';
}

static int send_identity(struct job *job, struct deadline deadline, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    CLEANUP(message_freep) Bus__StoredEnvironment *own = NULL;
    CLEANUP(message_freep) Bus__StoredNetwork *network = NULL;
    int r = db_get_environment(sandbox->worker->db, sandbox->id.text, &own, err);
    if (r >= 0)
        r = db_get_network(sandbox->worker->db, sandbox->id.text, &network, err);
    if (r < 0)
        return r;
    CLEANUP(message_freep) Bus__StoredEnvironment *environment = network_environment(network, own);
    if (!environment)
        return error_no_memory(err);

    char machine_id[ID_SIZE];
    char hostname[ID_SIZE];
    derive_machine_id(&sandbox->id, machine_id);
    /* The UUID's last group is its random end. */
    text_format(hostname, sizeof(hostname), "sbx%s", strrchr(sandbox->id.text, '-'));

    Guest__Identity identity = GUEST__IDENTITY__INIT;
    identity.hostname = hostname;
    identity.machine_id = machine_id;
    identity.env = environment->variables;
    identity.n_env = environment->n_variables;
    identity.epoch = job->facts.epoch;
    r = refresh(job, &identity, deadline, err);
    job->facts.owes_environment = r < 0;
    return r;
}

static int set_identity(struct job *job, struct deadline deadline, struct error *err)
{
    job->facts.epoch++;
    return send_identity(job, deadline, err);
}
const struct step step_set_identity = { "set_identity", set_identity, .asks_guest = true };

static int set_clock(struct job *job, struct deadline deadline, struct error *err)
{
    return job->facts.owes_environment ? send_identity(job, deadline, err) : refresh(job, NULL, deadline, err);
}
const struct step step_set_clock = { "set_clock", set_clock, .asks_guest = true };

/* A guest that sleeps, or does not answer, gets it with its next clock. */
static int set_environment(struct job *job, struct deadline deadline, struct error *err)
{
    bool is_due = job->facts.owes_environment && facts_state(&job->facts) == BUS__SANDBOX__STATE__RUNNING;
    return is_due ? send_identity(job, deadline, err) : 0;
}
const struct step step_set_environment = { "set_environment", set_environment, .is_optional = true,
                                           .asks_guest = true };

static int flush_guest(struct job *job, struct deadline deadline, struct error *err)
{
    return sandbox_flush_guest(job->sandbox, deadline, err);
}
const struct step step_flush_guest = { "flush_guest", flush_guest, .is_optional = true, .asks_guest = true };

static int shut_down_guest(struct job *job, struct deadline deadline, struct error *err)
{
    /* A paused guest gets to end its processes too, with a right clock. */
    if (job->facts.is_paused) {
        int r = resume_vm(job, deadline, err);
        if (r >= 0)
            r = set_clock(job, deadline, err);
        if (r < 0)
            return r;
    }
    /* A full pool gives up its reserve here, so that the guest's last writes have room. */
    (void)machines_check_room(job->sandbox->worker->machines, err);
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_SHUTDOWN;
    request.shutdown = &(Guest__Empty)GUEST__EMPTY__INIT;
    return channel_ask(job->sandbox->channel, &request, NULL, deadline, err);
}
const struct step step_shut_down_guest = { "shut_down_guest", shut_down_guest, .is_optional = true,
                                           .asks_guest = true };

static int destroy_vm(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    struct sandbox *sandbox = job->sandbox;
    if (sandbox->facts.has_vm)
        return 0;
    struct machine *machine = sandbox_swap_machine(sandbox, NULL);
    bookkeeper_read_tap(sandbox, machine, true);
    machine_destroy(machine);
    sandbox->slot = -1;
    sandbox->needs_mending = false;
    /* Or a create could take its place first. */
    if (!sandbox->facts.owes_recovery)
        sandbox_release(sandbox);
    return 0;
}
const struct step step_destroy_vm = { "destroy_vm", destroy_vm };

static int remove_volumes(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    struct sandbox *sandbox = job->sandbox;
    struct volume_name kept[FACTS_VOLUMES];
    facts_list_volumes(&sandbox->facts, kept);
    machines_release_volumes(sandbox->worker->machines, sandbox->id.text, kept, FACTS_VOLUMES);
    if (!sandbox->facts.has_vm)
        archive_release_basis(sandbox->worker, sandbox->id.text);
    return 0;
}
const struct step step_remove_volumes = { "remove_volumes", remove_volumes };
