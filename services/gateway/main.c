/* The gateway is split by privilege. This process keeps root, to write rules and start proxies; its child, control,
 * speaks on the bus without it; and each proxy is this executable run again, so that it inherits no memory. */
#include "lib/cleanup.h"
#include "lib/confinement.h"
#include "lib/service.h"
#include "services/gateway/control/control.h"
#include "services/gateway/order.h"
#include "services/gateway/proxy/proxy.h"
#include "services/gateway/root/monitor.h"
#include "services/gateway/settings.h"

#include <string.h>
#include <sys/socket.h>

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], PROXY_FLAG) == 0)
        return proxy_main(argv[2]);

    static struct service service;
    static struct gateway_settings settings;
    struct error err = { 0 };
    struct config_section section = gateway_settings_section(&settings);
    service_init(&service, SERVICE_GATEWAY, argc, argv, &section);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        service_exit(error_errno(&err, -errno, "cannot make a socket pair"), &err);
    pid_t root = getpid();
    pid_t control = fork();
    if (control < 0)
        service_exit(error_errno(&err, -errno, "cannot start the unprivileged half"), &err);

    closep(&ends[control == 0 ? 0 : 1]);
    if (control == 0)
        service_exit(control_run(&service, &settings, root, ends[1], &err), &err);
    int r = confinement_enter(CONFINE_GATEWAY_ROOT, 0, 0, &err);
    service_exit(r < 0 ? r : monitor_run(service.run_dir, &settings, control, ends[0], &err), &err);
}
