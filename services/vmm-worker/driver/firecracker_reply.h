/* What Firecracker answers, on its API socket and on its vsock socket. A guest may have taken it over, so both are
 * hostile. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#define FIRECRACKER_REPLY_MAX_BYTES 8192
#define FIRECRACKER_GREETING_MAX_BYTES 16

struct firecracker_reply {
    unsigned status;
    json_t *body; /* NULL if it has none, or if it is not JSON. */
};

/* One HTTP response. -EAGAIN if it is incomplete, -EBADMSG, or -EMSGSIZE if it is not complete within the maximum. */
int firecracker_reply_parse(const char *bytes, size_t size, struct firecracker_reply *out);
void firecracker_reply_clear(struct firecracker_reply *reply);

/* The answer to CONNECT: exactly "OK <port>\n". -EAGAIN if it is incomplete, or -EBADMSG. */
int firecracker_greeting_parse(const char *bytes, size_t size);
