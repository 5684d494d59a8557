#include "tests/e2e/crash/point.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/cleanup.h"

/* TCP, because every service may use that to reach the bus. */
void point_reach(const char *format, ...)
{
    const char *port = getenv("BERTH_CRASH_PORT");
    const char *host = getenv("BERTH_CRASH_ADDRESS");
    if (!port || !host)
        return;
    struct sockaddr_in address = { AF_INET, htons((uint16_t)strtoul(port, NULL, 10)), { inet_addr(host) } };
    CLEANUP(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return;

    va_list arguments;
    va_start(arguments, format);
    int r = vdprintf(fd, format, arguments);
    va_end(arguments);
    while (r > 0 && read(fd, &(char){ 0 }, 1) < 0 && errno == EINTR)
        ;
}
