#include "services/api/core/audit.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/fleet.h"
#include "services/api/core/worker.h"

#include <string.h>

static struct deadline deadline_of(const Bus__AuditRequest *request)
{
    return deadline_in((uint64_t)request->wait_ms + CORE_CALL_MS);
}

static int add_host_name(void *names, const void *record)
{
    const Bus__Host *host = record;
    return name_is_valid(host->name) && buffer_append(names, host->name, strlen(host->name) + 1) < 0 ? -ENOMEM : 1;
}

static int search_hosts(struct sandbox_ref *sandbox, const Bus__AuditRequest *request, Bus__AuditPage **out,
                        struct error *err)
{
    CLEANUP(buffer_clear) struct buffer names = { 0 };
    int r = fleet_visit(sandbox->core, add_host_name, &names, err);
    if (r < 0)
        return r;

    /* "Not found" holds only if every host has said so. */
    int verdict = error_refuse(err, ERROR_NOT_FOUND, "there is no audit log of sandbox %s", sandbox->id.text);
    for (size_t at = 0; at < names.size; at += strlen((const char *)names.data + at) + 1) {
        const char *host = (const char *)names.data + at;
        struct error failure = { 0 };
        r = bus_call(sandbox->core->bus, subject_of_worker(host, "audit").text, &request->base,
                     &bus__audit_page__descriptor, out, deadline_of(request), &failure);
        if (r == 0)
            return text_copy(sandbox->host, sizeof(sandbox->host), host);
        if (failure.kind != ERROR_NOT_FOUND && failure.kind != ERROR_MOVED) {
            *err = failure;
            verdict = r;
        }
    }
    return verdict;
}

int audit_fetch(struct sandbox_ref *sandbox, const Bus__AuditRequest *request, Bus__AuditPage **out, struct error *err)
{
    Bus__AuditRequest addressed = *request;
    addressed.tenant = sandbox->tenant.text;
    addressed.sandbox_id = sandbox->id.text;
    int r = sandbox->host[0] ? 0 : directory_locate(sandbox->core, sandbox->tenant, sandbox->id, sandbox, err);
    if (r == 0)
        r = worker_call(sandbox, "audit", &addressed.base, &bus__audit_page__descriptor, out, deadline_of(request),
                        err);
    return r == -ENOENT ? search_hosts(sandbox, &addressed, out, err) : r;
}
