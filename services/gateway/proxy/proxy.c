#include "services/gateway/proxy/proxy.h"

#include "lib/cleanup.h"
#include "lib/confinement.h"
#include "lib/message.h"
#include "lib/sanitizer.h"
#include "lib/text.h"
#include "services/gateway/order.h"
#include "services/gateway/proxy/ask.h"
#include "services/gateway/proxy/dns.h"
#include "services/gateway/proxy/flow.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define DATA_MAX_BYTES ((rlim_t)512 * 1024 * 1024)

static int listen_on(struct proxy *proxy, int *fd, event_callback_fn on_ready)
{
    struct event *event = event_new(proxy->events, take_fd(fd), EV_READ | EV_PERSIST, on_ready, proxy);
    return event && event_add(event, NULL) == 0 ? 0 : -ENOMEM;
}

static int serving_start(struct proxy *proxy, struct fd_list *list)
{
    if (list->count != PROXY_FD_COUNT)
        return -EPROTO;
    off_t size = lseek(list->fds[PROXY_FD_ANCHORS], 0, SEEK_END);
    void *anchors = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, list->fds[PROXY_FD_ANCHORS], 0) : NULL;
    if (size < 0 || anchors == MAP_FAILED)
        return -errno;
    proxy->tls.anchors = (struct span){ anchors, (size_t)size };

    int r = listen_on(proxy, &list->fds[PROXY_FD_TCP], flow_on_connection);
    if (r == 0)
        r = listen_on(proxy, &list->fds[PROXY_FD_DNS_TCP], flow_on_dns_connection);
    return r < 0 ? r : listen_on(proxy, &list->fds[PROXY_FD_DNS_UDP], dns_on_datagram);
}

static int notice_apply(struct proxy *proxy, uint64_t call, Proxy__Notice *notice, struct fd_list *fds)
{
    static const Bus__Policy closed = BUS__POLICY__INIT;
    if (!proxy->binding) {
        int r = notice->binding ? serving_start(proxy, fds) : -EPROTO;
        if (r < 0)
            return r;
    }
    proxy->max_connections = notice->max_connections;
    if (notice->binding) {
        message_free(proxy->binding);
        proxy->binding = TAKE(notice->binding);
        proxy->policy = proxy->binding->policy ? proxy->binding->policy : &closed;
        flows_judge_again(proxy);
    }

    Proxy__ToControl answer = PROXY__TO_CONTROL__INIT;
    answer.call = call;
    answer.what_case = PROXY__TO_CONTROL__WHAT_COUNTERS;
    answer.counters = &proxy->counters;
    proxy->counters.tcp_active = proxy->flow_count;
    control_tell(proxy, &answer);
    return 0;
}

static void on_control(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct proxy *proxy = argument;
    CLEANUP(message_freep) Proxy__ToProxy *message = NULL;
    CLEANUP(fd_list_close) struct fd_list fds = { 0 };
    int r = packet_receive_message(fd, &proxy__to_proxy__descriptor, PACKET_MAX_BYTES, &message, &fds);
    if (r == 0 && message->what_case == PROXY__TO_PROXY__WHAT_NOTICE)
        r = notice_apply(proxy, message->call, message->notice, &fds);
    else if (r == 0 && message->what_case == PROXY__TO_PROXY__WHAT_ANSWER)
        ask_answer(proxy, message->call, message->answer, &fds);
    if (r < 0 && r != -EAGAIN)
        _exit(r == -EPIPE ? 0 : -r);
}

/* Becomes the user, given in decimal, with bounded memory, and dies with its parent. */
static int user_become(const char *user)
{
    uint64_t id;
    if (text_to_u64(user, UINT32_MAX - 1, &id) < 0 || id == 0)
        return -EINVAL;
    int r = confinement_drop(CONFINE_PROXY, (uid_t)id, (gid_t)id);
    if (r < 0)
        return r;
    (void)signal(SIGPIPE, SIG_IGN);
    /* A sanitizer's shadow memory would count as data. */
    if (!IS_SANITIZED && setrlimit(RLIMIT_DATA, &(struct rlimit){ DATA_MAX_BYTES, DATA_MAX_BYTES }) < 0)
        return -errno;
    return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_NAME, "berth-proxy") < 0 ? -errno : 0;
}

int proxy_main(const char *user)
{
    static struct proxy proxy = { .control_fd = STDIN_FILENO, .counters = BUS__COUNTERS__INIT };
    int r = user_become(user);
    if (r < 0)
        return -r;
    proxy.events = event_base_new();
    int fd = proxy.control_fd;
    r = proxy.events ? listen_on(&proxy, &fd, on_control) : -ENOMEM;
    if (r == 0)
        r = tls_prepare();
    if (r == 0)
        r = confinement_filter(CONFINE_PROXY);
    if (r < 0)
        return -r;
    event_base_dispatch(proxy.events);
    return EIO;
}
