#include "services/vmm-worker/snapshot/pin.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/lifecycle/job.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/snapshot/store.h"

static int pin_present(struct sandbox *sandbox, struct deadline deadline, struct pin *pin, struct error *err)
{
    int r = runner_borrow(sandbox, deadline, err);
    if (r < 0)
        return r;
    r = job_copy_disk(sandbox, pin->holder, &pin->volume, err);
    pin->disk_mib = sandbox->facts.place.size.disk_mib;
    runner_give_back(sandbox);
    return r;
}

static int pin_snapshot(const struct sandbox *sandbox, const char *reference, struct pin *pin, struct error *err)
{
    CLEANUP(message_freep) Bus__StoredSnapshot *stored = NULL;
    int r = snapshot_open(pin->worker, pin->holder, sandbox->tenant.text, sandbox->id.text, reference, &stored, err);
    if (r < 0)
        return r;
    pin->disk_mib = stored->record->resources->disk_mib;
    text_copy(pin->snapshot_id, sizeof(pin->snapshot_id), stored->record->id);
    return machines_clone_disk(pin->worker->machines, pin->holder, snapshot_volumes_of(stored).disk, &pin->volume, err);
}

int pin_disk(struct worker *worker, const Bus__Target *target, const char *reference, struct deadline deadline,
             struct pin *out, struct error *err)
{
    if (!worker->is_started)
        return error_refuse(err, ERROR_UNAVAILABLE, "the worker is still starting");
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = registry_find_target(worker->registry, target, &sandbox, err);
    if (r < 0)
        return r;

    CLEANUP(pin_release) struct pin pin = { worker };
    id_generate("pin_", pin.holder);
    r = reference && reference[0] ? pin_snapshot(sandbox, reference, &pin, err)
                                  : pin_present(sandbox, deadline, &pin, err);
    if (r < 0)
        return r;
    *out = pin;
    pin.worker = NULL;
    return 0;
}

void pin_release(struct pin *pin)
{
    if (pin->worker)
        machines_release_volumes(TAKE(pin->worker)->machines, pin->holder, NULL, 0);
}
