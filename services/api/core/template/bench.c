#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/operation.h"
#include "services/api/core/template/run.h"

static int perform(const struct template_ref *template, struct sandbox_id id, const Bus__ActRequest *request,
                   struct error *err)
{
    struct claim claim;
    claim_init(&claim);
    const struct operation_caller caller = { template->core, template->tenant, &claim, true, -1 };
    return operation_perform(&caller, id, request, NULL, err);
}

void bench_remove(const struct template_ref *template, const char *sandbox_id)
{
    struct sandbox_id id;
    struct error err = { 0 };
    Bus__ActRequest request = BUS__ACT_REQUEST__INIT;
    request.action = BUS__OPERATION__ACTION__DELETE;
    if (sandbox_id_parse(sandbox_id, &id) == 0 && perform(template, id, &request, &err) < 0 &&
        err.kind != ERROR_NOT_FOUND)
        log_warn("cannot delete %s, which a build used: %s", id.text, err.message);
}

void bench_close(struct run *run)
{
    if (run->has_bench)
        bench_remove(&run->template, run->bench.sandbox.id.text);
    run->has_bench = false;
}

int bench_open(struct run *run, Bus__CreateRequest request, struct error *err)
{
    bench_close(run);
    struct claim claim;
    claim_init(&claim);
    struct sandbox_id id = claim_sandbox_id(&claim);
    run->bench = (struct guest_ref){ .sandbox.id = id, .client_fd = reporter_stop_fd(run->reporter) };
    run->has_bench = true;
    reporter_set_sandbox(run->reporter, id);

    Bus__MetadataEntry mark = BUS__METADATA_ENTRY__INIT;
    mark.key = "berth.build";
    mark.value_case = BUS__METADATA_ENTRY__VALUE_TEXT;
    mark.text = run->claim->build->id;
    request.metadata = (Bus__MetadataEntry *[]){ &mark };
    request.n_metadata = 1;
    /* Should its build be left for good. */
    Bus__Lifetime lifetime = BUS__LIFETIME__INIT;
    lifetime.timeout_ms = BUILD_TIME_MAX_MS;
    lifetime.wakes_on_use = true;
    request.lifetime = &lifetime;
    request.template_name = run->footing.host_template;
    request.snapshot_id = *run->footing.host_template ? "" : run->footing.identity;

    const struct operation_caller caller = { run->template.core, run->template.tenant, &claim, true, -1 };
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = operation_create(&caller, &request, &operation, err);
    if (r == 0)
        r = operation_finish(&caller, &operation, err);
    if (r == 0)
        r = directory_locate(caller.core, caller.tenant, id, &run->bench.sandbox, err);
    return r < 0 ? error_wrap(err, r, "cannot start a sandbox") : 0;
}

int bench_ensure(struct run *run, struct error *err)
{
    Bus__CreateRequest request = BUS__CREATE_REQUEST__INIT;
    request.resources = &run->size;
    request.network = run->recipe->network;
    return run->has_bench ? 0 : bench_open(run, request, err);
}

int layer_key(const struct run *run, const ProtobufCMessage *work, const char *more, struct digest *out,
              struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    CLEANUP(buffer_clear) struct buffer facts = { 0 };
    if (message_pack(work, &packed) < 0 ||
        buffer_printf(&facts, "%d\n%s\n%u\n%s\n%s\n", RECORD_FORMAT, run->footing.identity, run->size.disk_mib, more,
                      work->descriptor->name) < 0 ||
        buffer_append(&facts, packed.data, packed.len) < 0)
        return error_no_memory(err);
    *out = digest_of(facts.data, facts.size);
    return 0;
}

static int ask_about_layer(const struct run *run, const char *method, Bus__Layer *layer, Bus__Layer **out,
                           struct error *err)
{
    Bus__TemplateRef named = template_ref_message(&run->template);
    Bus__LayerRequest request = BUS__LAYER_REQUEST__INIT;
    request.ref = &named;
    request.build_id = run->claim->build->id;
    request.layer = layer;
    return depot_call(&run->template, method, &request.base, out ? &bus__layer__descriptor : &bus__empty__descriptor,
                      out, err);
}

static int read_snapshot(const struct run *run, const char *id, Bus__Snapshot **out, struct error *err)
{
    return bucket_get(run->template.core->bus, BUCKET_SNAPSHOTS, id, &bus__snapshot__descriptor, out, NULL, err);
}

static void stand_on(struct run *run, const Bus__Snapshot *snapshot)
{
    run->footing = (struct footing){ 0 };
    (void)text_copy(run->footing.identity, sizeof(run->footing.identity), snapshot->id);
    run->image_bytes += snapshot->size_bytes;
}

int layer_adopt(struct run *run, const struct digest *key, const char *snapshot_id, bool takes_settings,
                struct error *err)
{
    Bus__Layer wanted = BUS__LAYER__INIT;
    wanted.key = key ? key->hex : "";
    wanted.snapshot_id = key ? "" : snapshot_id;
    if (key && run->skips_cache)
        return 0;
    CLEANUP(message_freep) Bus__Layer *layer = NULL;
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = ask_about_layer(run, "layer_hold", &wanted, &layer, err);
    if (r >= 0)
        r = read_snapshot(run, layer->snapshot_id, &snapshot, err);
    if (r < 0 || *snapshot->failure_reason || (takes_settings && !layer->settings))
        return r < 0 && err->kind != ERROR_NOT_FOUND ? r : 0;

    if (takes_settings) {
        message_free(run->settings);
        run->settings = TAKE(layer->settings);
    }
    bench_close(run);
    stand_on(run, snapshot);
    return 1;
}

static void delete_snapshot(const struct run *run, const char *id)
{
    Bus__SnapshotRequest request = BUS__SNAPSHOT_REQUEST__INIT;
    request.tenant = run->template.tenant.text;
    request.snapshot_id = id;
    (void)bus_call(run->template.core->bus, subject_of_worker(run->bench.sandbox.host, "snapshot_delete").text,
                   &request.base, &bus__empty__descriptor, NULL, deadline_in(CORE_CALL_MS), &(struct error){ 0 });
}

int layer_take(struct run *run, const struct digest *key, Bus__Snapshot__Type type, const char *digest,
               struct error *err)
{
    struct snapshot_id id = snapshot_id_new();
    Bus__Layer layer = BUS__LAYER__INIT;
    layer.format = RECORD_FORMAT;
    layer.snapshot_id = id.text;
    int r = ask_about_layer(run, "layer_put", &layer, NULL, err);
    if (r < 0)
        return r;

    Bus__TakeSnapshot take = BUS__TAKE_SNAPSHOT__INIT;
    take.snapshot_id = id.text;
    take.type = type;
    take.template_name = run->template.name;
    take.template_digest = digest;
    Bus__ActRequest request = BUS__ACT_REQUEST__INIT;
    request.action = BUS__OPERATION__ACTION__SNAPSHOT;
    request.snapshot = &take;
    layer.key = key->hex;
    layer.settings = run->settings;
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    r = perform(&run->template, run->bench.sandbox.id, &request, err);
    if (r >= 0)
        r = read_snapshot(run, id.text, &snapshot, err);
    if (r == 0)
        r = ask_about_layer(run, "layer_put", &layer, NULL, err);
    if (r < 0) {
        /* The template may have been deleted, and swept, while this was being taken. */
        delete_snapshot(run, id.text);
        return error_wrap(err, r, "cannot save the result");
    }
    stand_on(run, snapshot);
    return 0;
}
