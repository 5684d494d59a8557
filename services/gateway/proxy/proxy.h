/* One sandbox's proxy: a process with one event loop, which answers the guest's DNS and carries its connections.
 * It can open nothing itself. Names, sockets and secrets come from the gateway's control process. */
#pragma once

#include "lib/buffer.h"
#include "proto/proxy.pb-c.h"
#include "services/gateway/proxy/mask.h"
#include "services/gateway/proxy/names.h"
#include "services/gateway/proxy/tls.h"

#include <event2/event.h>
#include <sys/queue.h>

struct proxy {
    struct event_base *events;
    int control_fd;
    Bus__Binding *binding;
    const Bus__Policy *policy;
    Bus__Counters counters;
    size_t max_connections;

    struct buffer unsent_events; /* A packed ToControl. */
    uint64_t last_call;
    LIST_HEAD(, ask) asks;
    LIST_HEAD(, flow) flows;
    size_t flow_count;
    size_t lookup_count;

    struct names names;
    struct secrets secrets;
    struct tls tls;
};

/* The whole life of the process, which starts as root. Returns its exit status: 0, or an errno. */
int proxy_main(const char *user);
