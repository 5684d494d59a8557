/* The steps that act on a sandbox's policy, grants and certificate authority. Only these write its stored network. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/policy.h"
#include "services/vmm-worker/db/history.h"
#include "services/vmm-worker/lifecycle/steps.h"
#include "services/vmm-worker/move/shipment.h"
#include "services/vmm-worker/network/peers.h"
#include "services/vmm-worker/network/policy.h"
#include "services/vmm-worker/network/withdrawals.h"

/* For putting the old policy back, since the step's own time may be used up. */
#define REVERT_TIMEOUT_MS 5000

static int load(const struct job *job, Bus__StoredNetwork **out, struct error *err)
{
    return db_get_network(job->sandbox->worker->db, job->sandbox->id.text, out, err);
}

static int store(const struct job *job, const Bus__StoredNetwork *stored, struct error *err)
{
    return db_apply(job->sandbox->worker->db, job->sandbox->id.text, &(struct db_change){ .network = stored }, err);
}

static int keep_authority(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    CLEANUP(message_freep) Bus__StoredNetwork *stored = NULL;
    int r = load(job, &stored, err);
    if (r < 0)
        return r;
    const struct authority *authority = machine_authority(job->sandbox->machine);
    Bus__StoredNetwork next = *stored;
    next.ca_certificate = (ProtobufCBinaryData){ authority->certificate_size, (uint8_t *)authority->certificate };
    next.ca_key = (ProtobufCBinaryData){ authority->key_size, (uint8_t *)authority->key };
    return store(job, &next, err);
}
const struct step step_keep_authority = { "keep_authority", keep_authority };

/* Programs in the snapshot have loaded it, and so has its disk. */
static int inherit_authority(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    CLEANUP(message_freep) Bus__StoredNetwork *stored = NULL;
    int r = load(job, &stored, err);
    if (r < 0)
        return r;
    Bus__StoredNetwork next = *stored;
    next.ca_certificate = job->source->ca_certificate;
    next.ca_key = job->source->ca_key;
    return store(job, &next, err);
}
const struct step step_inherit_authority = { "inherit_authority", inherit_authority };

static int trust_authority(struct job *job, struct deadline deadline, struct error *err)
{
    CLEANUP(message_freep) Bus__StoredNetwork *stored = NULL;
    int r = load(job, &stored, err);
    if (r < 0)
        return r;
    struct span certificate = { stored->ca_certificate.data, stored->ca_certificate.len };
    return machine_trust(job->sandbox->machine, certificate, deadline, err);
}
const struct step step_trust_authority = { "trust_authority", trust_authority, .is_optional = true,
                                           .asks_guest = true };

static int give_grants(struct job *job, struct deadline deadline, struct error *err)
{
    CLEANUP(message_freep) Bus__StoredNetwork *stored = NULL;
    int r = load(job, &stored, err);
    if (r >= 0 && stored->had_grants)
        r = withdrawal_schedule(job->sandbox, job->operation_id, err);
    return r < 0 ? r : peers_set_grants(job->sandbox, stored, deadline, err);
}
const struct step step_give_grants = { "give_grants", give_grants };

/* Optional, since grants that stay behind are of no use without the sandbox's proxy. */
static int withdraw_grants(struct job *job, struct deadline deadline, struct error *err)
{
    CLEANUP(message_freep) Bus__StoredNetwork *stored = NULL;
    int r = load(job, &stored, err);
    if (r >= 0 && stored->had_grants)
        job->owes_withdrawal = withdrawal_send(job->sandbox, deadline, &(struct error){ 0 }) < 0;
    return r;
}
const struct step step_withdraw_grants = { "withdraw_grants", withdraw_grants, .is_optional = true };

/* The revision is durable before anyone hears of it, so that it is never given to another policy. */
static int record_policy(struct job *job, const Bus__StoredNetwork *stored, struct error *err)
{
    int r = shipment_commit_network(job->sandbox, stored, err);
    return r < 0 ? r : db_sync(job->sandbox->worker->db, err);
}

/* The broker hears last, since a grant that it has once taken from the descendants cannot be given back. */
static int put_in_force(struct job *job, const Bus__StoredNetwork *stored, struct deadline deadline, struct error *err)
{
    int r = record_policy(job, stored, err);
    if (r >= 0)
        r = peers_enforce(job->sandbox, stored, deadline, err);
    return r < 0 ? r : peers_set_grants(job->sandbox, stored, deadline, err);
}

static void revert(struct job *job, const Bus__StoredNetwork *old, const Bus__StoredNetwork *failed)
{
    Bus__NetworkPolicy network = *old->network;
    network.revision = failed->network->revision + 1;
    Bus__StoredNetwork restored = *failed;
    restored.network = &network;
    struct error err = { 0 };
    struct deadline patience = deadline_in(job->sandbox->worker->settings->step_timeout_ms);
    int r;
    do
        r = record_policy(job, &restored, &err);
    while (step_outwait_full_disk(r, patience));
    if (r >= 0) {
        /* Each is told even if the other does not answer. */
        int enforced = peers_enforce(job->sandbox, &restored, deadline_in(REVERT_TIMEOUT_MS), &err);
        r = peers_set_grants(job->sandbox, &restored, deadline_in(REVERT_TIMEOUT_MS), &err);
        r = enforced < 0 ? enforced : r;
    }
    if (r < 0)
        log_warn("%s: while putting its policy back: %s", job->sandbox->id.text, err.message);
}

static int change_policy(struct job *job, struct deadline deadline, struct error *err)
{
    CLEANUP(message_freep) Bus__Update *update = NULL;
    CLEANUP(message_freep) Bus__StoredNetwork *old = NULL;
    int r = db_get_request(job->sandbox->worker->db, job->operation_id, &bus__update__descriptor, &update, err);
    if (r < 0 || (!update->network && !update->revoked_secret[0]))
        return r;
    r = load(job, &old, err);
    if (r < 0)
        return r;

    CLEANUP(message_freep)
    Bus__StoredNetwork *next = network_succeed(old, update->network ? update->network : old->network);
    if (!next)
        return error_no_memory(err);
    if (job->sandbox->parent_id.text[0] && update->network &&
        (r = policy_check_narrows(next->network->policy, old->network->policy, err)) < 0)
        return r;
    if (update->revoked_secret[0] && (r = policy_revoke(next->network, update->revoked_secret, err)) < 0)
        return r;
    r = put_in_force(job, next, deadline, err);
    if (r < 0)
        revert(job, old, next);
    else if (next->had_grants)
        job->facts.owes_environment = true;
    return r;
}
const struct step step_change_policy = { "change_policy", change_policy };
