#include "services/api/core/core.h"

#include "lib/guest_link.h"
#include "services/api/alarm.h"
#include "services/api/core/directory.h"
#include "services/api/core/fleet.h"
#include "services/api/core/keyring.h"
#include "services/api/core/snapshot.h"
#include "services/api/core/tenant.h"

int core_start(struct core *core, struct bus *bus, struct error *err)
{
    core->bus = bus;
    int r = keyring_start(bus, &core->keys, err);
    if (r < 0)
        return r;
    r = tenants_start(bus, &core->tenants, err);
    if (r < 0)
        return r;
    r = directory_start(bus, &core->directory, err);
    if (r < 0)
        return r;
    r = snapshot_mirror_start(bus, &core->snapshots, err);
    if (r < 0)
        return r;
    r = fleet_start(bus, &core->fleet, err);
    if (r < 0)
        return r;
    fleet_measure(core);
    /* Three renewals in a row may be lost. */
    return alarm_clock_start(GUEST_HOLD_MS / 4, &core->holds, err);
}
