#include "services/vmm-worker/publish/report.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/egress/reach.h"
#include "lib/labels.h"
#include "lib/log.h"
#include "lib/thread.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/machine/machine.h"

/* Long enough to stay out of the way of the create that caused the change. */
#define COALESCE_MS 25
#define RETRY_MS 1000

struct report {
    struct worker *worker;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t version;
    uint64_t awaited_version;
    uint64_t written_version;
};

static void pack_report(void *packed, const Bus__Host *host)
{
    message_pack(&host->base, packed);
}

static int write_report(struct worker *worker, struct error *err)
{
    Bus__Host host = BUS__HOST__INIT;
    host.format = RECORD_FORMAT;
    host.name = worker->host_name;
    host.is_cordoned = worker->is_cordoned;
    host.accepting = worker->is_started && !worker->is_evacuating && !worker->is_stopping && !host.is_cordoned;
    host.largest = &(Bus__Resources)BUS__RESOURCES__INIT;
    host.defaults = &(Bus__Resources)BUS__RESOURCES__INIT;
    capacity_describe(worker->capacity, &host);
    in_addr_t addresses[HOST_ADDRESSES_MAX];
    host.addresses = addresses;
    host.n_addresses = own_addresses_list(addresses);

    struct labels labels;
    const char *label_texts[LABELS_MAX];
    int r = labels_parse(worker->settings->labels, &labels, err);
    if (r < 0)
        return r;
    for (host.labels = label_texts; host.n_labels < labels.count; host.n_labels++)
        label_texts[host.n_labels] = labels.texts[host.n_labels];

    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (worker->machines)
        machines_describe(worker->machines, &host, pack_report, &packed);
    else
        pack_report(&packed, &host);
    if (!packed.data)
        return error_no_memory(err);
    return bucket_put_packed(worker->bus, BUCKET_HOSTS, worker->host_name, packed.data, packed.len, err);
}

static uint64_t await_change(struct report *report)
{
    LOCK_SCOPE(&report->lock);
    while (report->written_version == report->version)
        pthread_cond_wait(&report->changed, &report->lock);
    struct deadline pause = deadline_in(COALESCE_MS);
    while (report->awaited_version <= report->written_version &&
           deadline_cond_wait(pause, &report->changed, &report->lock) == 0)
        ;
    return report->version;
}

static void *write_reports(void *argument)
{
    struct report *report = argument;
    for (;;) {
        uint64_t version = await_change(report);
        struct error err = { 0 };
        int r = write_report(report->worker, &err);

        LOCK_SCOPE(&report->lock);
        if (r < 0) {
            log_debug("cannot write the host's report: %s", err.message);
            deadline_cond_wait(deadline_in(RETRY_MS), &report->changed, &report->lock);
        } else {
            report->written_version = version;
            pthread_cond_broadcast(&report->changed);
        }
    }
    return NULL;
}

int report_start(struct worker *worker, struct report **out, struct error *err)
{
    CLEANUP(freep) struct report *report = malloc(sizeof(*report));
    if (!report)
        return error_no_memory(err);
    *report = (struct report){ worker, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
    int r = thread_start("report", write_reports, report, err);
    if (r >= 0)
        *out = TAKE(report);
    return r;
}

void report_changed(struct report *report)
{
    LOCK_SCOPE(&report->lock);
    report->version++;
    pthread_cond_broadcast(&report->changed);
}

bool report_flush(struct report *report, struct deadline deadline)
{
    LOCK_SCOPE(&report->lock);
    uint64_t version = report->awaited_version = ++report->version;
    pthread_cond_broadcast(&report->changed);
    while (report->written_version < version && deadline_cond_wait(deadline, &report->changed, &report->lock) == 0)
        ;
    return report->written_version >= version;
}
