#include "services/api/core/exposure.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "services/api/core/directory.h"
#include "services/api/core/keyring.h"
#include "services/api/core/tenant.h"
#include "services/api/core/worker.h"

const Bus__Exposure *exposure_find(const Bus__Sandbox *sandbox, uint32_t port)
{
    for (size_t i = 0; i < sandbox->n_exposures; i++)
        if (sandbox->exposures[i]->port == port)
            return sandbox->exposures[i];
    return NULL;
}

int exposure_set(struct sandbox_ref *sandbox, Bus__Exposure *wanted, Bus__Sandbox **out, struct error *err)
{
    Bus__ConfigureRequest request = BUS__CONFIGURE_REQUEST__INIT;
    request.exposure = wanted;
    return worker_call(sandbox, "configure", &request.base, &bus__sandbox__descriptor, out, deadline_in(CORE_CALL_MS),
                       err);
}

int exposure_admit(struct core *core, struct sandbox_id id, uint32_t port, const char *key, struct sandbox_ref *out,
                   struct error *err)
{
    /* From the leader: a mirror might still show a port that has been closed. */
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = bucket_get(core->bus, BUCKET_SANDBOXES, id.text, &bus__sandbox__descriptor, &record, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    const Bus__Exposure *exposure = record ? exposure_find(record, port) : NULL;
    bool is_open = exposure && exposure->is_open;

    struct tenant_id tenant;
    if (is_open && exposure->is_public && tenant_id_parse(record->tenant, &tenant) == 0) {
        r = tenant_admit(core, tenant, false, err);
        return r < 0 ? r : directory_locate(core, tenant, id, out, err);
    }

    r = keyring_identify(core, key, &tenant, err);
    if (r >= 0)
        r = directory_locate(core, tenant, id, out, err);
    if (r >= 0 && !is_open)
        r = error_refuse(err, ERROR_NOT_FOUND, "port %u is not open: POST /v1/sandboxes/%s/ports/%u/open", port,
                         id.text, port);
    return r;
}
