#include "guest/boot/boot.h"

#include "guest/system/etc.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>

#define INTERFACE "eth0"

static struct sockaddr socket_address(in_addr_t address)
{
    struct sockaddr_in typed = { .sin_family = AF_INET, .sin_addr.s_addr = address };
    struct sockaddr plain;
    memcpy(&plain, &typed, sizeof(plain));
    return plain;
}

static int bring_up(int fd, const char *name)
{
    struct ifreq request = { 0 };
    (void)text_copy(request.ifr_name, sizeof(request.ifr_name), name);
    if (ioctl(fd, SIOCGIFFLAGS, &request) < 0)
        return -errno;
    request.ifr_flags |= IFF_UP;
    return ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? -errno : 0;
}

static int configure_interface(int fd)
{
    /* Nothing answers IPv6 there, and its solicitations would wake an idle guest. */
    (void)fs_write_existing("/proc/sys/net/ipv6/conf/" INTERFACE "/disable_ipv6", "1");

    struct ifreq address = { .ifr_name = INTERFACE, .ifr_addr = socket_address(inet_addr(GUEST_ADDRESS)) };
    struct ifreq mask = { .ifr_name = INTERFACE,
                          .ifr_netmask = socket_address(htonl(UINT32_MAX << (32 - GUEST_PREFIX_LENGTH))) };
    if (ioctl(fd, SIOCSIFADDR, &address) < 0 || ioctl(fd, SIOCSIFNETMASK, &mask) < 0)
        return -errno;
    int r = bring_up(fd, INTERFACE);
    if (r < 0)
        return r;

    struct rtentry route = {
        .rt_dst = socket_address(INADDR_ANY),
        .rt_genmask = socket_address(INADDR_ANY),
        .rt_gateway = socket_address(inet_addr(TAP_ADDRESS)),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };
    return ioctl(fd, SIOCADDRT, &route) < 0 ? -errno : 0;
}

int boot_network(struct error *err)
{
    CLEANUP(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int r = fd < 0 ? -errno : bring_up(fd, "lo");
    if (r < 0)
        return error_errno(err, r, "cannot bring up the loopback interface");
    if (!if_nametoindex(INTERFACE))
        return 0;
    r = configure_interface(fd);
    if (r < 0)
        return error_errno(err, r, "cannot configure " INTERFACE);
    etc_write("/etc/resolv.conf", "nameserver " TAP_ADDRESS "\n");
    return 0;
}
