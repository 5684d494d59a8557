/* DNS messages, through ldns. No I/O. */
#pragma once

#include "lib/buffer.h"
#include "lib/host_name.h"
#include "lib/reader.h"

#include <ldns/ldns.h>
#include <netinet/in.h>

struct question {
    ldns_pkt *packet;
    bool wants_address;
    bool is_host_name; /* Otherwise `name` is only fit for the audit log. */
    char name[HOST_NAME_SIZE];
    char type[16];
};

/* -EBADMSG for anything but one standard query. */
int question_read(struct span bytes, struct question *out);
void question_clear(struct question *question);

/* Appends the reply, which fits any datagram: addresses that would not are left out. */
int question_answer(const struct question *question, ldns_pkt_rcode code, const in_addr_t *addresses, size_t count,
                    struct buffer *out);
