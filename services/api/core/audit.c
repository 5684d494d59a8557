#include "services/api/core/audit.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/fleet.h"

#include <string.h>

static int ask_host(const struct sandbox_ref *sandbox, const char *host, const Bus__AuditRequest *request,
                    Bus__AuditPage **out, struct error *err)
{
    Bus__AuditRequest addressed = *request;
    addressed.tenant = sandbox->tenant.text;
    addressed.sandbox_id = sandbox->id.text;
    return bus_call(sandbox->core->bus, subject_of_worker(host, "audit").text, &addressed.base,
                    &bus__audit_page__descriptor, out, deadline_in((uint64_t)request->wait_ms + CORE_CALL_MS), err);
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
        r = ask_host(sandbox, host, request, out, &failure);
        if (r == 0)
            return text_copy(sandbox->host, sizeof(sandbox->host), host);
        if (failure.kind != ERROR_NOT_FOUND) {
            *err = failure;
            verdict = r;
        }
    }
    return verdict;
}

int audit_fetch(struct sandbox_ref *sandbox, const Bus__AuditRequest *request, Bus__AuditPage **out, struct error *err)
{
    int r = sandbox->host[0] ? 0 : directory_locate(sandbox->core, sandbox->tenant, sandbox->id, sandbox, err);
    if (r == -ENOENT)
        return search_hosts(sandbox, request, out, err);
    return r < 0 ? r : ask_host(sandbox, sandbox->host, request, out, err);
}
