/* The gateway is two processes: this one keeps root to write rules, and its child speaks on the bus without it. */
#include "lib/cleanup.h"
#include "lib/service.h"
#include "services/gateway/control/control.h"
#include "services/gateway/root/monitor.h"
#include "services/gateway/settings.h"

#include <sys/socket.h>

int main(int argc, char **argv)
{
    static struct service service;
    static struct gateway_settings settings;
    struct error err = { 0 };
    struct config_section section = gateway_settings_section(&settings);
    service_init(&service, "berth-gateway", argc, argv, &section);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        service_exit(error_errno(&err, -errno, "cannot make a socket pair"), &err);
    pid_t root = getpid();
    pid_t control = fork();
    if (control < 0)
        service_exit(error_errno(&err, -errno, "cannot start the unprivileged half"), &err);

    closep(&ends[control == 0 ? 0 : 1]);
    if (control == 0)
        service_exit(control_run(&service, root, ends[1], &err), &err);
    service_exit(monitor_run(service.run_dir, ends[0], &err), &err);
}
