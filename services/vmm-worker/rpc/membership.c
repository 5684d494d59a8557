/* The methods that concern this host's standing in a pool. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "proto/scheduler.pb-c.h"
#include "services/vmm-worker/publish/report.h"
#include "services/vmm-worker/publish/republish.h"
#include "services/vmm-worker/rpc/rpc.h"
#include "services/vmm-worker/tenancy/bookkeeper.h"

#include <limits.h>
#include <string.h>

#define REPORT_MS 25000

/* The number is the version of the format. */
static const char cordoned[] = "1 cordoned\n";
static const char uncordoned[] = "1 open\n";

struct cordon_path {
    char text[PATH_MAX];
};

static struct cordon_path cordon_path(const struct worker *worker)
{
    struct cordon_path path;
    (void)text_format(path.text, sizeof(path.text), "%s/cordon", worker->settings->state_dir);
    return path;
}

int cordon_load(struct worker *worker, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    int r = fs_read(cordon_path(worker).text, sizeof(cordoned), &text, NULL);
    if (r < 0)
        return r == -ENOENT ? 0 : error_errno(err, r, "cannot read %s", cordon_path(worker).text);
    worker->is_cordoned = strcmp(text, uncordoned) != 0;
    report_changed(worker->report);
    return 0;
}

static int cordon_store(struct worker *worker, bool is_cordoned, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    LOCK_SCOPE(&lock);
    const char *text = is_cordoned ? cordoned : uncordoned;
    int r = worker->is_cordoned == is_cordoned ? 0 : fs_replace(cordon_path(worker).text, text, strlen(text), 0600);
    if (r < 0)
        return error_errno(err, r, "cannot record the cordon");
    worker->is_cordoned = is_cordoned;
    return 0;
}

static int reply_once_reported(struct worker *worker, const struct bus_caller *caller, struct error *err)
{
    if (!report_flush(worker->report, deadline_in(REPORT_MS)))
        return error_refuse(err, ERROR_UNAVAILABLE, "host %s cannot write its report to the bus", worker->host_name);
    bus_reply(caller, NULL);
    return 0;
}

int rpc_cordon(void *worker, const struct bus_caller *caller, const void *request, struct error *err)
{
    int r = cordon_store(worker, ((const Bus__CordonRequest *)request)->is_cordoned, err);
    return r < 0 ? r : reply_once_reported(worker, caller, err);
}

int rpc_rejoin(void *worker, const struct bus_caller *caller, const void *request, struct error *err)
{
    (void)request;
    republish_start(worker);
    bookkeeper_start_over(((struct worker *)worker)->bookkeeper);
    return reply_once_reported(worker, caller, err);
}
