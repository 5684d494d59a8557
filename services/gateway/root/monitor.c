#include "services/gateway/root/monitor.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/text.h"
#include "services/gateway/order.h"
#include "services/gateway/root/rules.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

static int64_t order_attach(void)
{
    /* Otherwise only the first few refusals in a second are told, and a look-up waits out its timeout. Where
     * /proc/sys is read-only, that is all that is lost. */
    fs_write_existing("/proc/sys/net/ipv4/icmp_ratemask", "0");
    return rules_install();
}

/* Each runs inside the slot's namespace. An order holds only a number, so it can name no other. */
static int64_t (*const handlers[ORDER_TYPE_COUNT])(void) = {
    /* Safe: the rules are fixed, and they only close. */
    [ORDER_ATTACH] = order_attach,
    /* Safe: it only reads. */
    [ORDER_COUNT_DENIED] = rules_count_denied,
};

static int64_t order_run(const char *run_dir, int home_fd, struct order order)
{
    char path[PATH_MAX];
    int r = text_format(path, sizeof(path), SLOT_NETNS_FORMAT, run_dir, order.slot);
    if (r < 0)
        return r;
    CLEANUP(closep) int namespace_fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (namespace_fd < 0 || setns(namespace_fd, CLONE_NEWNET) < 0)
        return -errno;
    int64_t value = handlers[order.type]();
    /* Staying would keep the namespace alive after its sandbox. */
    if (setns(home_fd, CLONE_NEWNET) < 0)
        abort();
    return value;
}

int monitor_run(const char *run_dir, int orders_fd, struct error *err)
{
    sigset_t stops;
    sigprocmask(SIG_BLOCK, NULL, &stops);
    CLEANUP(closep) int signals_fd = signalfd(-1, &stops, SFD_CLOEXEC);
    CLEANUP(closep) int home_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (signals_fd < 0 || home_fd < 0)
        return error_errno(err, -errno, "cannot start the root half");

    for (;;) {
        struct pollfd waits[] = { { signals_fd, POLLIN }, { orders_fd, POLLIN } };
        if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0)
            return error_errno(err, -errno, "cannot wait for orders");
        if (waits[0].revents)
            return 0;

        struct order order;
        ssize_t size = recv(orders_fd, &order, sizeof(order), MSG_TRUNC);
        if (size <= 0)
            return error_set(err, -EPIPE, "the unprivileged half has ended");
        if (size != sizeof(order) || order.type >= ORDER_TYPE_COUNT)
            return error_set(err, -EPROTO, "the unprivileged half sent what is not an order");
        struct order_result result = { order_run(run_dir, home_fd, order) };
        if (send(orders_fd, &result, sizeof(result), MSG_DONTWAIT) < 0)
            return error_errno(err, -errno, "cannot answer the unprivileged half");
    }
}
