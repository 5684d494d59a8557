#include "cli/host/port.h"

#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Below the ports of outgoing connections, one of which could take ours while its server restarts. */
#define FREE_FIRST 20000
#define FREE_COUNT 10000
#define FREE_TRIES 100

static struct sockaddr_in loopback(uint16_t port)
{
    return (
        struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = { htonl(INADDR_LOOPBACK) } };
}

int port_reserve(uint16_t port)
{
    /* Abstract socket names belong to a network namespace, just as ports do. */
    struct sockaddr_un name = { .sun_family = AF_UNIX };
    (void)text_format(name.sun_path + 1, sizeof name.sun_path - 1, "berth/port/%u", port);
    CLEANUP(closep) int reservation = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (reservation < 0 || bind(reservation, (struct sockaddr *)&name, sizeof name) < 0)
        return -errno;

    struct sockaddr_in address = loopback(port);
    CLEANUP(closep) int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0 || setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(probe, (struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    (void)take_fd(&reservation);
    return 0;
}

int port_reserve_any(uint16_t *out)
{
    int r = -EADDRINUSE;
    for (int i = 0; i < FREE_TRIES && r == -EADDRINUSE; i++) {
        uint16_t port = (uint16_t)(FREE_FIRST + random_u64() % FREE_COUNT);
        r = port_reserve(port);
        if (r == 0)
            *out = port;
    }
    return r;
}

bool port_answers(uint16_t port)
{
    struct sockaddr_in address = loopback(port);
    CLEANUP(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ .tv_sec = 1 }, sizeof(struct timeval)) == 0 &&
           connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
}
