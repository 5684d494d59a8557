/* Packets with descriptors, on the SOCK_SEQPACKET pairs between the gateway's processes. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stddef.h>
#include <sys/types.h>

#define PACKET_FDS_MAX 4
#define PACKET_MAX_BYTES ((size_t)512 * 1024)

/* Declare as `CLEANUP(fd_list_close) struct fd_list fds = { 0 };` where it owns them. */
struct fd_list {
    size_t count;
    int fds[PACKET_FDS_MAX];
};

void fd_list_close(struct fd_list *list);

/* `fds` may be NULL. Whether these wait is up to `flags`. */
int packet_send(int fd, const void *bytes, size_t size, const struct fd_list *fds, int flags);
int packet_send_message(int fd, const ProtobufCMessage *message, const struct fd_list *fds, int flags);

/* These never wait. -EPIPE: the other end has closed. -EPROTO: the packet is not of that size or type.
 * Descriptors are refused when `fds` is NULL. */
int packet_receive(int fd, void *bytes, size_t size, struct fd_list *fds);
int packet_receive_message(int fd, const ProtobufCMessageDescriptor *type, size_t max_bytes, void *out,
                           struct fd_list *fds);
