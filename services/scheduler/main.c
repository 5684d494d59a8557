#include "lib/service.h"
#include "services/scheduler/create.h"
#include "services/scheduler/failover/failover.h"
#include "services/scheduler/registry/registry.h"

int main(int argc, char **argv)
{
    static struct service service;
    static struct scheduler scheduler;
    static struct failover failover;
    static struct registry registry;
    struct error err = { 0 };
    service_init(&service, SERVICE_SCHEDULER, argc, argv, NULL);

    int r = service_confine(&service, &err);
    if (r == 0)
        r = service_connect(&service, &err);
    if (r == 0)
        r = fleet_start(&scheduler.fleet, service.bus, &err);
    /* First, and so the last to stop: the creates that are under way need it. */
    registry = (struct registry){ service.bus, &scheduler.fleet };
    if (r == 0)
        r = registry_start(&registry, &err);
    if (r == 0)
        r = scheduler_start(&scheduler, service.bus, &err);
    failover = (struct failover){ service.bus, &scheduler.fleet, service.lease_ms };
    if (r == 0 && service.lease_ms)
        r = failover_start(&failover, &err);
    if (r == 0)
        service_run(&service);
    service_exit(r, &err);
}
