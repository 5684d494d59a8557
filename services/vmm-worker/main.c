/* berth-vmm-worker: runs the sandboxes of one host. docs/lifecycle.md describes what it does with them. */
#include "lib/service.h"
#include "lib/text.h"
#include "lib/workqueue.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/depot/depot.h"
#include "services/vmm-worker/gauges.h"
#include "services/vmm-worker/inspect/inspect.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/lifecycle/janitor.h"
#include "services/vmm-worker/lifecycle/recovery.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/move/keeper.h"
#include "services/vmm-worker/move/sweep.h"
#include "services/vmm-worker/network/peers.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/publish/polls.h"
#include "services/vmm-worker/publish/report.h"
#include "services/vmm-worker/publish/republish.h"
#include "services/vmm-worker/rpc/rpc.h"
#include "services/vmm-worker/storage/storage.h"
#include "services/vmm-worker/tenancy/bookkeeper.h"
#include "services/vmm-worker/tenancy/standing.h"

#define POOL_THREADS_MAX 64
#define POOL_QUEUED_MAX 65536
#define STOP_POLL_MS 10
#define REPORT_TIMEOUT_MS 30000

static void on_machines_changed(void *context)
{
    struct worker *worker = context;
    report_changed(worker->report);
}

static bool has_memory(void *context, const char *compatibility)
{
    const struct worker *worker = context;
    return db_has_memory(worker->db, compatibility, &(struct error){ 0 }) != 0;
}

static void on_reconnect(void *context)
{
    struct worker *worker = context;
    report_changed(worker->report);
    outbox_kick(worker->outbox);
    peers_resync(worker);
    republish_start(worker);
    bookkeeper_start_over(worker->bookkeeper);
}

static void note_driver(void *context, const Bus__Host *host)
{
    struct worker *worker = context;
    text_copy(worker->driver, sizeof(worker->driver), host->driver);
    text_copy(worker->accel, sizeof(worker->accel), host->accel);
    text_copy(worker->compatibility, sizeof(worker->compatibility), host->compatibility);
}

static int start_parts(struct worker *worker, struct error *err)
{
    bool is_in_pool = blob_store_is_shared(worker->blobs);
    worker->registry = registry_new(is_in_pool);
    worker->capacity = capacity_new(worker->settings);
    worker->pool = workqueue_new(POOL_THREADS_MAX, POOL_QUEUED_MAX);
    worker->uploaders = workqueue_new(UPLOADS_AT_ONCE, UPLOADS_AT_ONCE);
    worker->janitor = janitor_new(worker);
    worker->standings = standings_new();
    worker->bookkeeper = bookkeeper_new(worker);
    if (!worker->registry || !worker->capacity || !worker->pool || !worker->uploaders || !worker->janitor ||
        !worker->standings || !worker->bookkeeper)
        return error_no_memory(err);

    (void)storage_yield_reserve(worker->settings->pool_dir);
    int r = tiers_parse(worker->settings->snapshot_tiers, &worker->tiers, err);
    if (r >= 0)
        r = db_open(worker->settings->state_dir, &worker->db, err);
    if (r >= 0)
        r = db_drop_claims(worker->db, NULL, err);
    if (r >= 0)
        r = audit_start(worker, &worker->audit, err);
    if (r >= 0)
        r = alarms_start(&worker->alarms, err);
    if (r >= 0)
        r = inspect_start(worker, err);
    if (r >= 0)
        r = outbox_start(worker->db, worker->bus, is_in_pool ? worker->host_name : NULL, &worker->outbox, err);
    if (r >= 0)
        r = sweep_new(worker, &worker->sweep, err);
    if (r >= 0)
        r = report_start(worker, &worker->report, err);
    return r < 0 ? r : polls_start(worker, &worker->polls, err);
}

/* Requests are served from before the slow part, so that callers wait for a restarted worker rather than fail. */
static int start(struct worker *worker, const char *run_dir, struct error *err)
{
    int r = start_parts(worker, err);
    if (r >= 0)
        r = recovery_load(worker, err);
    if (r >= 0)
        r = rpc_serve(worker, err);
    if (r >= 0)
        r = depot_start(worker, err);
    if (r < 0)
        return r;
    bus_on_reconnect(worker->bus, on_reconnect, worker);
    republish_start(worker);

    static struct machine_hooks hooks = { .attach_network = peers_attach,
                                          .detach_network = peers_detach,
                                          .ended = runner_kick_slot,
                                          .changed = on_machines_changed,
                                          .has_memory = has_memory };
    hooks.context = worker;
    struct machines *machines;
    r = machines_open(worker->settings, run_dir, &hooks, &machines, err);
    if (r < 0)
        return r;
    machines_describe(machines, &(Bus__Host)BUS__HOST__INIT, note_driver, worker);
    r = recovery_start(worker, machines, err);
    if (r < 0 || (r = bookkeeper_start(worker->bookkeeper, err)) < 0)
        return r;

    gauges_start(worker);
    helpers_open(worker->helpers);
    peers_resync(worker);
    janitor_expect(worker->janitor, 0);
    sweep_kick(worker->sweep);
    if (!report_flush(worker->report, deadline_in(REPORT_TIMEOUT_MS)))
        return error_set(err, -ETIMEDOUT, "cannot write this host's report to the bus");
    return 0;
}

/* An operation that is cut short is undone and run again at the next start, so this only spares its client that. */
static void finish(struct worker *worker, struct deadline deadline)
{
    worker->is_stopping = true;
    report_changed(worker->report);
    while (worker->operation_count > 0 && !deadline_passed(deadline))
        deadline_sleep(deadline_in(STOP_POLL_MS));
    audit_drain(worker->audit);
    if (bus_is_connected(worker->bus))
        outbox_flush(worker->outbox, deadline);
}

int main(int argc, char **argv)
{
    static struct worker_settings settings;
    static struct service service;
    struct config_section section = worker_settings_section(&settings);
    service_init(&service, SERVICE_WORKER, argc, argv, &section);

    static struct worker worker = { .settings = &settings, .admission_lock = PTHREAD_MUTEX_INITIALIZER };
    struct error err = { 0 };
    static struct blob_settings store_settings;
    struct config_section store_section = blob_settings_section(&store_settings);
    int r = service_read_section(&service, &store_section, &err);
    if (r >= 0)
        r = service_confine(&service, &err);
    if (r >= 0)
        r = blob_store_open(&store_settings, settings.state_dir, service.host_name, &worker.blobs, &err);
    if (r >= 0)
        r = service_connect(&service, &err);
    if (r >= 0) {
        worker.host_name = service.host_name;
        worker.bus = service.bus;
        r = start(&worker, service.run_dir, &err);
    }
    if (r >= 0)
        finish(&worker, service_run(&service));
    service_exit(r, &err);
}
