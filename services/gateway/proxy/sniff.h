/* What a connection is, by the first bytes that its client sends. No I/O. */
#pragma once

#include "lib/host_name.h"
#include "lib/reader.h"

#define SNIFF_MAX_BYTES 16384

enum protocol {
    PROTOCOL_UNCLEAR,     /* So far. */
    PROTOCOL_TLS_PARTIAL, /* The hello has not all arrived. */
    PROTOCOL_TLS_BROKEN,
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
    PROTOCOL_OTHER,
};

struct sniffed {
    enum protocol protocol;
    char name[HOST_NAME_SIZE]; /* From SNI. Empty if it has none, or only an address. */
    bool refuses_http1;        /* By ALPN. */
};

struct sniffed sniff(struct span bytes);
