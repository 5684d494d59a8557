#include "services/vmm-worker/depot/depot.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/depot/internal.h"

/* Most of them are for readers of logs, who wait. */
#define THREADS_MAX 256

static const struct bus_method methods[] = {
    { "get", &bus__template_ref__descriptor, handle_get },
    { "list", &bus__template_ref__descriptor, handle_list },
    { "delete", &bus__template_ref__descriptor, handle_delete },
    { "tag", &bus__tag_request__descriptor, handle_tag },
    { "build_open", &bus__build_open__descriptor, handle_build_open },
    { "build_claim", &bus__build_claim_request__descriptor, handle_build_claim },
    { "build_report", &bus__build_report__descriptor, handle_build_report },
    { "build_read", &bus__build_read__descriptor, handle_build_read },
    { "layer_hold", &bus__layer_request__descriptor, handle_layer_hold },
    { "layer_put", &bus__layer_request__descriptor, handle_layer_put },
    { "upload_write", &bus__upload_request__descriptor, handle_upload_write },
    { "upload_read", &bus__upload_request__descriptor, handle_upload_read },
};

static struct depot depot = { .changed = PTHREAD_COND_INITIALIZER, .sweep_lock = PTHREAD_MUTEX_INITIALIZER };

int depot_erase(const char *tenant, struct error *err)
{
    LOCK_SCOPE(sql_lock(depot.sql));
    int r = catalogue_refresh(&depot, tenant, false, err);
    char uploads[PATH_MAX];
    if (r < 0 || (r = text_format(uploads, sizeof(uploads), "%s/%s", depot.uploads_dir, tenant)) < 0)
        return r;
    r = fs_remove_tree(uploads);
    if (r < 0 && r != -ENOENT)
        return error_errno(err, r, "cannot remove %s", uploads);
    return sql_run(depot.sql, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, err);
}

int depot_start(const struct worker *worker, struct error *err)
{
    depot.bus = worker->bus;
    depot.blobs = worker->blobs;
    depot.host_name = worker->host_name;
    text_format(depot.uploads_dir, sizeof(depot.uploads_dir), "%s/uploads", worker->settings->state_dir);
    int r = store_open(&depot, worker->settings->state_dir, err);
    if (r == 0)
        r = expiry_start(&depot, err);
    if (r < 0)
        return r;

    char prefix[BUS_SUBJECT_SIZE];
    text_format(prefix, sizeof(prefix), SUBJECT_DEPOT ".%s", worker->host_name);
    return bus_serve(worker->bus, prefix, methods, ARRAY_SIZE(methods), THREADS_MAX, &depot, err);
}
