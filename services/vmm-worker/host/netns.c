#include "services/vmm-worker/host/netns.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <linux/if_tun.h>
#include <linux/rtnetlink.h>

#define OWN_NETNS "/proc/thread-self/ns/net"
#define MESSAGE_BYTES 8192

struct message {
    _Alignas(struct nlmsghdr) char bytes[MESSAGE_BYTES];
};

/* A namespace belongs to one thread. That thread must never go on to other work inside a guest's. */
static void return_homep(int *home)
{
    if (*home >= 0 && setns(*home, CLONE_NEWNET) < 0)
        abort();
    closep(home);
}

static void mnl_socket_closep(struct mnl_socket **socket)
{
    if (*socket)
        mnl_socket_close(TAKE(*socket));
}

static struct nlmsghdr *message_start(struct message *message, uint16_t type, uint16_t flags)
{
    memset(message, 0, sizeof *message);
    struct nlmsghdr *header = mnl_nlmsg_put_header(message->bytes);
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | flags;
    return header;
}

/* The kernel has queued its one answer by the time that the send returns, so nothing here waits. */
static int message_exchange(const struct nlmsghdr *request, mnl_cb_t on_reply, void *context)
{
    CLEANUP(mnl_socket_closep)
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!socket || mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
        return -errno;

    struct message reply;
    ssize_t size = mnl_socket_recvfrom(socket, reply.bytes, sizeof reply.bytes);
    if (size < 0 || mnl_cb_run(reply.bytes, (size_t)size, 0, 0, on_reply, context) < 0)
        return -errno;
    return 0;
}

static int tap_open(void)
{
    CLEANUP(closep) int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    struct ifreq request = { .ifr_name = TAP_NAME, .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };
    return tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ? error_negative(-errno) : take_fd(&tap);
}

/* Persistent, since the VMM opens it later; closing any other kind also blocks for tens of milliseconds. */
static int tap_create(uid_t owner)
{
    CLEANUP(closep) int tap = tap_open();
    if (tap < 0)
        return tap;
    return ioctl(tap, TUNSETOWNER, (unsigned long)owner) < 0 || ioctl(tap, TUNSETPERSIST, 1UL) < 0 ? -errno : 0;
}

struct tap_order {
    uid_t owner;
    int result;
};

static void *tap_create_unshared(void *argument)
{
    struct tap_order *order = argument;
    order->result = close_range(0, ~0U, CLOSE_RANGE_UNSHARE) < 0 ? -errno : tap_create(order->owner);
    return NULL;
}

/* A tap opens only once, and a process that another thread starts holds our descriptors until its exec. So the tap is
 * made by a thread with a descriptor table of its own. */
static int tap_create_alone(uid_t owner)
{
    pthread_t thread;
    struct tap_order order = { .owner = owner };
    int r = pthread_create(&thread, NULL, tap_create_unshared, &order);
    if (r != 0)
        return -r;
    pthread_join(thread, NULL);
    return order.result;
}

static int tap_bring_up(unsigned index)
{
    struct message message;
    struct nlmsghdr *header = message_start(&message, RTM_NEWLINK, NLM_F_ACK);
    struct ifinfomsg *link = mnl_nlmsg_put_extra_header(header, sizeof *link);
    *link = (struct ifinfomsg){ .ifi_index = (int)index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };

    struct ether_addr mac;
    mnl_attr_put(header, IFLA_ADDRESS, sizeof mac, ether_aton_r(TAP_MAC, &mac));
    return message_exchange(header, NULL, NULL);
}

static int tap_add_address(unsigned index)
{
    struct message message;
    struct nlmsghdr *header = message_start(&message, RTM_NEWADDR, NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL);
    struct ifaddrmsg *address = mnl_nlmsg_put_extra_header(header, sizeof *address);
    *address = (struct ifaddrmsg){ .ifa_family = AF_INET, .ifa_prefixlen = GUEST_PREFIX_LENGTH, .ifa_index = index };

    mnl_attr_put_u32(header, IFA_LOCAL, inet_addr(TAP_ADDRESS));
    mnl_attr_put_u32(header, IFA_ADDRESS, inet_addr(TAP_ADDRESS));
    return message_exchange(header, NULL, NULL);
}

/* A new namespace inherits the host's IPv4 settings, and a kernel may have no IPv6 at all. */
static int close_other_paths(void)
{
    int r = fs_write_existing("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    if (r < 0 && r != -ENOENT)
        return r;
    return fs_write_existing("/proc/sys/net/ipv4/ip_forward", "0");
}

int netns_create(const char *path, uid_t tap_owner, struct error *err)
{
    CLEANUP(closep) int pin = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (pin < 0)
        return error_errno(err, -errno, "cannot make %s", path);

    CLEANUP(return_homep) int home = open(OWN_NETNS, O_RDONLY | O_CLOEXEC);
    if (home < 0 || unshare(CLONE_NEWNET) < 0 || mount(OWN_NETNS, path, NULL, MS_BIND, NULL) < 0)
        return error_errno(err, -errno, "cannot make a network namespace at %s", path);

    int r = close_other_paths();
    if (r < 0)
        return error_errno(err, r, "cannot turn off IPv6 and forwarding in %s", path);
    r = tap_create_alone(tap_owner);
    if (r < 0)
        return error_errno(err, r, "cannot make a tap with /dev/net/tun");

    unsigned index = if_nametoindex(TAP_NAME);
    r = tap_bring_up(index);
    if (r == 0)
        r = tap_add_address(index);
    return r < 0 ? error_errno(err, r, "cannot configure the tap in %s", path) : 0;
}

static int enter(const char *path, int *home)
{
    CLEANUP(closep) int netns = open(path, O_RDONLY | O_CLOEXEC);
    if (netns < 0)
        return -errno;
    *home = open(OWN_NETNS, O_RDONLY | O_CLOEXEC);
    return *home < 0 || setns(netns, CLONE_NEWNET) < 0 ? -errno : 0;
}

int netns_open_tap(const char *path)
{
    CLEANUP(return_homep) int home = -1;
    int r = enter(path, &home);
    return r < 0 ? r : tap_open();
}

static int on_statistics(const struct nlattr *attribute, void *context)
{
    struct traffic *traffic = context;
    struct rtnl_link_stats64 counters = { 0 };
    size_t size = mnl_attr_get_payload_len(attribute);

    if (mnl_attr_get_type(attribute) == IFLA_STATS64) {
        memcpy(&counters, mnl_attr_get_payload(attribute), size < sizeof counters ? size : sizeof counters);
        *traffic = (struct traffic){ .sent_bytes = counters.rx_bytes, .received_bytes = counters.tx_bytes };
    }
    return MNL_CB_OK;
}

static int on_link(const struct nlmsghdr *header, void *context)
{
    return mnl_attr_parse(header, sizeof(struct ifinfomsg), on_statistics, context);
}

int netns_read_traffic(const char *path, struct traffic *out, struct error *err)
{
    CLEANUP(return_homep) int home = -1;
    int r = enter(path, &home);
    if (r < 0)
        return error_errno(err, r, "cannot enter %s", path);

    struct message message;
    struct nlmsghdr *header = message_start(&message, RTM_GETLINK, 0);
    mnl_nlmsg_put_extra_header(header, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(header, IFLA_IFNAME, TAP_NAME);

    r = message_exchange(header, on_link, out);
    return r < 0 ? error_errno(err, r, "cannot read the tap's counters in %s", path) : 0;
}

int netns_remove(const char *path)
{
    (void)umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
    return unlink(path) < 0 && errno != ENOENT ? -errno : 0;
}
