#include "services/scheduler/failover/leases.h"

#include "lib/cleanup.h"
#include "proto/records.pb-c.h"
#include "proto/scheduler.pb-c.h"

int lease_is_revoked(struct bus *bus, const char *host, bool *out, struct error *err)
{
    CLEANUP(message_freep) Bus__HostLease *lease = NULL;
    int r = bucket_get(bus, BUCKET_LEASES, host, &bus__host_lease__descriptor, &lease, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    *out = r == 0 && lease->is_revoked;
    return 0;
}

int lease_revoke(struct bus *bus, const char *host, uint64_t serial, struct error *err)
{
    CLEANUP(message_freep) Bus__HostLease *lease = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_LEASES, host, &bus__host_lease__descriptor, &lease, &revision, err);
    if (r < 0)
        return r;
    if (lease->serial != serial)
        return error_set(err, -EEXIST, "the lease has been renewed");
    lease->is_revoked = true;
    return bucket_swap(bus, BUCKET_LEASES, host, &lease->base, revision, err);
}

int lease_report_loss(struct bus *bus, const char *host, struct error *err)
{
    /* In this order, a host that comes back reports either after the swap or in time to foil it. */
    CLEANUP(message_freep) Bus__Host *report = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_HOSTS, host, &bus__host__descriptor, &report, &revision, err);
    if (r < 0 || report->is_lost)
        return r == -ENOENT ? 0 : r;
    bool is_revoked = false;
    r = lease_is_revoked(bus, host, &is_revoked, err);
    if (r < 0 || !is_revoked)
        return r;
    report->is_lost = true;
    report->accepting = false;
    return bucket_swap(bus, BUCKET_HOSTS, host, &report->base, revision, err);
}
