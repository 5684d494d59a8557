/* The steps that turn a copy of a sandbox into a snapshot, and a snapshot into a sandbox. */
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/lifecycle/steps.h"
#include "services/vmm-worker/snapshot/archive.h"
#include "services/vmm-worker/snapshot/store.h"
#include "services/vmm-worker/storage/file.h"
#include "services/vmm-worker/tenancy/standing.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define NAME_MAX_BYTES 64

static int check_quota(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct worker *worker = job->sandbox->worker;
    uint64_t count = 0;
    int r = db_has_snapshot(worker->db, job->order.id.text, err);
    if (r != 0)
        return r < 0 ? r : error_refuse(err, ERROR_CONFLICT, "a snapshot with this ID exists");
    if (job->order.tier)
        return 0;
    r = db_count_snapshots(worker->db, job->sandbox->id.text, "", &count, err);
    if (r < 0 || count < worker->settings->max_snapshots)
        return r;
    return error_refuse(err, ERROR_QUOTA,
                        "a sandbox can have %" PRIu64 " snapshots (worker.max_snapshots): delete some",
                        worker->settings->max_snapshots);
}
const struct step step_check_quota = { "check_quota", check_quota };

/* Since the snapshot before, or if that was of another disk, since this disk began. */
static int measure_disk(const struct job *job, const Bus__StoredSnapshot *last, Bus__StoredSnapshot *stored,
                        struct error *err)
{
    struct storage *storage = machines_storage(job->sandbox->worker->machines);
    char path[PATH_MAX];
    uint64_t since = last ? last->disk_transaction : 0;
    int r = directory_birth(volume_path(storage, job->copy.disk, NULL, path), &stored->disk_transaction, err);
    if (r == 0 && (!last || strcmp(last->source_disk, stored->source_disk) != 0))
        r = directory_birth(volume_path(storage, job->facts.place.disk, NULL, path), &since, err);
    if (r < 0)
        return r;
    return file_count_new_bytes(volume_path(storage, job->copy.disk, VOLUME_DISK_FILE, path), since, 0,
                                &stored->record->size_bytes, err);
}

static int measure_image(const struct job *job, Bus__Snapshot *record, struct error *err)
{
    struct storage *storage = machines_storage(job->sandbox->worker->machines);
    char path[PATH_MAX];
    uint64_t since = 0;
    uint64_t size_bytes = 0;
    int r = directory_birth(volume_path(storage, job->copy.image.name, NULL, path), &since, err);
    if (r == 0)
        r = file_count_new_bytes(volume_path(storage, job->copy.image.name, IMAGE_MEMORY_FILE, path), since, 0,
                                 &size_bytes, err);
    record->size_bytes += size_bytes;
    return r;
}

static const char *name_of(const struct job *job, char out[NAME_MAX_BYTES])
{
    char time[32] = "";
    struct tm utc;
    if (gmtime_r(&(time_t){ (time_t)(job->started_at_ms / 1000) }, &utc))
        (void)strftime(time, sizeof(time), "%Y%m%dT%H%M%SZ", &utc);
    text_format(out, NAME_MAX_BYTES, "%c-%s-%s", job->order.is_full ? 'f' : 'd', job->order.tier, time);
    return out;
}

/* For message_free(), or NULL without memory. */
static Bus__StoredSnapshot *describe(const struct job *job, Bus__StoredEnvironment *environment,
                                     const Bus__StoredNetwork *network)
{
    struct sandbox *sandbox = job->sandbox;
    const struct snapshot_order *order = &job->order;
    char name[NAME_MAX_BYTES];
    LOCK_SCOPE(&sandbox->record_lock);

    Bus__Snapshot record = BUS__SNAPSHOT__INIT;
    record.format = RECORD_FORMAT;
    record.id = order->id.text;
    record.tenant = sandbox->tenant.text;
    record.sandbox_id = sandbox->id.text;
    record.host = sandbox->worker->host_name;
    record.type = order->is_full ? BUS__SNAPSHOT__TYPE__FULL : BUS__SNAPSHOT__TYPE__DISK;
    record.label = order->label;
    record.tier = order->tier;
    record.name = order->tier ? name_of(job, name) : NULL;
    record.resources = sandbox->record->resources;
    record.is_template = order->template_name && order->template_name[0];
    record.template_name = record.is_template ? order->template_name : sandbox->record->template_name;
    record.template_digest = record.is_template ? order->template_digest : sandbox->record->template_digest;
    record.compatibility = order->is_full ? sandbox->record->compatibility : NULL;
    record.created_at_ms = job->started_at_ms;
    record.standstill_us = job->copy.standstill_us;

    Bus__StoredSnapshot stored = BUS__STORED_SNAPSHOT__INIT;
    stored.record = &record;
    stored.disk = job->copy.disk.text;
    stored.image = job->copy.image.name.text;
    stored.kernel = order->is_full ? job->facts.place.kernel.text : NULL;
    stored.epoch = job->facts.epoch;
    stored.environment = environment;
    stored.ca_certificate = network->ca_certificate;
    stored.ca_key = network->ca_key;
    stored.source_disk = job->facts.place.disk.text;
    stored.commands_cpu_us = order->commands_cpu_us;
    return message_copy(&stored.base);
}

static int keep_snapshot(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct worker *worker = job->sandbox->worker;
    struct storage *storage = machines_storage(worker->machines);
    CLEANUP(message_freep) Bus__StoredEnvironment *environment = NULL;
    CLEANUP(message_freep) Bus__StoredNetwork *network = NULL;
    int r = db_get_environment(worker->db, job->sandbox->id.text, &environment, err);
    if (r >= 0)
        r = db_get_network(worker->db, job->sandbox->id.text, &network, err);
    if (r < 0)
        return r;
    CLEANUP(message_freep) Bus__StoredSnapshot *last = NULL;
    r = db_get_newest_snapshot(worker->db, job->sandbox->id.text, NULL, &last, err);
    if (r < 0 && r != -ENOENT)
        return r;
    CLEANUP(message_freep) Bus__StoredSnapshot *stored = describe(job, environment, network);
    if (!stored)
        return error_no_memory(err);

    char path[PATH_MAX];
    r = storage_explain(storage, file_seal(volume_path(storage, job->copy.disk, VOLUME_DISK_FILE, path), true, err),
                        err);
    if (r == 0)
        r = measure_disk(job, last, stored, err);
    if (r == 0 && job->order.is_full)
        r = measure_image(job, stored->record, err);
    /* Only now is its size known. */
    struct quota_claim claim = { job->sandbox->tenant.text, job->sandbox->id.text, job->order.id.text,
                                 BUS__AMOUNTS__INIT };
    claim.amounts.storage_mib = howmany(stored->record->size_bytes, 1 << 20);
    if (r == 0)
        r = standing_claim(worker, &claim, err);
    if (r == 0)
        r = archive_put(worker, stored, last, err);
    if (r == 0 && stored->record->is_sealed && job->facts.has_vm)
        r = archive_keep_basis(worker, stored, err);
    if (r == 0 && (r = snapshot_hold(worker->machines, job->order.id.text, stored, err)) == 0)
        job->snapshot = TAKE(stored);
    return r;
}
const struct step step_keep_snapshot = { "keep_snapshot", keep_snapshot };

/* What the guest says from here on was never said before, so it gets an epoch that the sandbox has never had. */
static int take_disk(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct sandbox *sandbox = job->sandbox;
    struct facts *facts = &job->facts;
    facts_drop_memory(facts);
    facts_set_failure(facts, "", "");
    facts->epoch = MAX(facts->epoch, job->source->epoch) + 1;
    facts->owes_environment = true;
    return machines_clone_disk(sandbox->worker->machines, sandbox->id.text, snapshot_volumes_of(job->source).disk,
                               &facts->place.disk, err);
}
const struct step step_take_disk = { "take_disk", take_disk };

static int take_memory(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct machine_place *place = &job->facts.place;
    const Bus__Resources *size = job->source->record->resources;
    if (size->vcpu != place->size.vcpus || size->memory_mib != place->size.memory_mib)
        return error_refuse(err, ERROR_PRECONDITION,
                            "the snapshot %s has %u vCPUs and %u MiB of memory: stop the sandbox and resize it to that",
                            job->source->record->id, size->vcpu, size->memory_mib);
    struct snapshot_volumes volumes = snapshot_volumes_of(job->source);
    place->image = volumes.image;
    place->kernel = volumes.kernel;
    return 0;
}
const struct step step_take_memory = { "take_memory", take_memory };
