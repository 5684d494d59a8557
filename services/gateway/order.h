/* What the gateway's processes agree on beside proxy.proto. */
#pragma once

#include <stdint.h>

/* What control may ask of root. One packet each way, each of exactly its struct's size. */
enum order_type {
    ORDER_ATTACH,      /* -> the slot's listeners, in the order of enum proxy_descriptor */
    ORDER_COUNT,       /* -> the packets that the rules refused */
    ORDER_START_PROXY, /* -> control's end of the proxy's socket pair */
    ORDER_STOP_PROXY,
    ORDER_TYPE_COUNT,
};

#define SLOTS_MAX 16384

struct order {
    uint32_t type;
    uint32_t slot;
};

struct order_result {
    int64_t value; /* The answer, or a negative errno. */
};

enum proxy_descriptor {
    PROXY_FD_TCP,
    PROXY_FD_DNS_TCP,
    PROXY_FD_DNS_UDP,
    /* The trusted roots, each as: hash of the subject:4, size:4, DER. Little-endian. */
    PROXY_FD_ANCHORS,
    PROXY_FD_COUNT,
    LISTENER_COUNT = PROXY_FD_ANCHORS,
};

/* Root runs this executable as `berth-gateway --proxy UID`, with the socket pair as its standard input. */
#define PROXY_FLAG "--proxy"

#define DNS_PORT 53
#define PROXY_PORT 1080
