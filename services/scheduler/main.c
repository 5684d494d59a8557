#include "lib/service.h"
#include "services/scheduler/create.h"

int main(int argc, char **argv)
{
    static struct service service;
    static struct scheduler scheduler;
    struct error err = { 0 };
    service_init(&service, "berth-scheduler", argc, argv, NULL);

    int r = service_drop_privileges(&service, &err);
    if (r == 0)
        r = service_connect(&service, &err);
    if (r == 0)
        r = scheduler_start(&scheduler, service.bus, &err);
    if (r == 0)
        service_run(&service);
    service_exit(r, &err);
}
