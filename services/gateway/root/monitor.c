#include "services/gateway/root/monitor.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/text.h"
#include "services/gateway/packet.h"
#include "services/gateway/root/proxies.h"
#include "services/gateway/root/rules.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>

#define BACKLOG 1024

struct monitor {
    const char *run_dir;
    const struct gateway_settings *settings;
    int home_fd; /* Our own network namespace. */
    struct proxies proxies;
};

static int listener_open(int type, uint16_t port, struct fd_list *out)
{
    struct sockaddr_in address = { AF_INET, htons(port), { inet_addr(TAP_ADDRESS) } };
    CLEANUP(closep) int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* The last gateway's processes may not have died yet. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, &address, sizeof(address)) < 0 || (type == SOCK_STREAM && listen(fd, BACKLOG) < 0))
        return -errno;
    out->fds[out->count++] = take_fd(&fd);
    return 0;
}

static int64_t order_attach(struct monitor *monitor, uint32_t slot, struct fd_list *out)
{
    (void)slot;
    /* Otherwise only the first few refusals in a second are told, and the rest time out. Where /proc/sys is
     * read-only, that is all that is lost. */
    fs_write_existing("/proc/sys/net/ipv4/icmp_ratemask", "0");
    int r = rules_install(monitor->settings);
    if (r == 0)
        r = listener_open(SOCK_STREAM, PROXY_PORT, out);
    if (r == 0)
        r = listener_open(SOCK_STREAM, DNS_PORT, out);
    return r < 0 ? r : listener_open(SOCK_DGRAM, DNS_PORT, out);
}

static int64_t order_count(struct monitor *monitor, uint32_t slot, struct fd_list *out)
{
    (void)monitor, (void)slot, (void)out;
    return rules_count_refused();
}

static int64_t order_start_proxy(struct monitor *monitor, uint32_t slot, struct fd_list *out)
{
    int fd = proxies_start(&monitor->proxies, slot, (uid_t)(monitor->settings->uid_base + slot));
    if (fd >= 0)
        out->fds[out->count++] = fd;
    return fd < 0 ? fd : 0;
}

static int64_t order_stop_proxy(struct monitor *monitor, uint32_t slot, struct fd_list *out)
{
    (void)out;
    proxies_stop(&monitor->proxies, slot);
    return 0;
}

/* An order holds only a slot's number, so it can name no other namespace, program or process. */
static const struct {
    int64_t (*run)(struct monitor *monitor, uint32_t slot, struct fd_list *out);
    bool is_inside; /* It runs in the slot's namespace. */
} orders[ORDER_TYPE_COUNT] = {
    /* Safe: the rules are fixed, and the sockets face only that guest. */
    [ORDER_ATTACH] = { order_attach, true },
    /* Safe: it only reads. */
    [ORDER_COUNT] = { order_count, true },
    /* Safe: the program is fixed, and it gives up root before it reads anything. */
    [ORDER_START_PROXY] = { order_start_proxy, true },
    /* Safe: only a proxy of ours can be killed. */
    [ORDER_STOP_PROXY] = { order_stop_proxy, false },
};

static int64_t order_run(struct monitor *monitor, struct order order, struct fd_list *out)
{
    if (!orders[order.type].is_inside)
        return orders[order.type].run(monitor, order.slot, out);
    char path[PATH_MAX];
    int r = text_format(path, sizeof(path), SLOT_NETNS_FORMAT, monitor->run_dir, order.slot);
    if (r < 0)
        return r;
    CLEANUP(closep) int namespace_fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (namespace_fd < 0 || setns(namespace_fd, CLONE_NEWNET) < 0)
        return -errno;
    int64_t value = orders[order.type].run(monitor, order.slot, out);
    /* Staying would keep the namespace alive after its sandbox. */
    if (setns(monitor->home_fd, CLONE_NEWNET) < 0)
        abort();
    return value;
}

static int order_serve(struct monitor *monitor, int orders_fd, struct error *err)
{
    struct order order;
    int r = packet_receive(orders_fd, &order, sizeof(order), NULL);
    if (r == -EPIPE || r == -ECONNRESET)
        return error_set(err, r, "the control process has ended");
    if (r < 0 || order.type >= ORDER_TYPE_COUNT || order.slot >= SLOTS_MAX)
        return error_set(err, -EPROTO, "the control process sent what is not an order");

    CLEANUP(fd_list_close) struct fd_list fds = { 0 };
    struct order_result result = { order_run(monitor, order, &fds) };
    r = packet_send(orders_fd, &result, sizeof(result), result.value < 0 ? NULL : &fds, MSG_DONTWAIT);
    return r < 0 ? error_errno(err, r, "cannot answer the control process") : 0;
}

int monitor_run(const char *run_dir, const struct gateway_settings *settings, pid_t control, int orders_fd,
                struct error *err)
{
    static struct monitor monitor;
    sigset_t signals;
    sigprocmask(SIG_BLOCK, NULL, &signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    CLEANUP(closep) int signals_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    monitor.run_dir = run_dir;
    monitor.settings = settings;
    monitor.home_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (signals_fd < 0 || monitor.home_fd < 0)
        return error_errno(err, -errno, "cannot start the root process");

    /* Control is left to stop by itself, so that it can hand over its audit events. */
    for (bool is_stopping = false;;) {
        struct pollfd waits[] = { { signals_fd, POLLIN }, { orders_fd, POLLIN } };
        struct signalfd_siginfo received;
        if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0)
            return error_errno(err, -errno, "cannot wait for orders");
        if (waits[0].revents && read(signals_fd, &received, sizeof(received)) > 0) {
            if (received.ssi_signo == SIGCHLD) {
                proxies_reap(&monitor.proxies);
            } else if (!is_stopping) {
                is_stopping = true;
                kill(control, SIGTERM);
            }
        }
        int r = waits[1].revents ? order_serve(&monitor, orders_fd, err) : 0;
        if (r < 0)
            return is_stopping ? 0 : r;
    }
}
