#include "services/gateway/packet.h"

#include "lib/cleanup.h"
#include "lib/message.h"

#include <string.h>
#include <sys/socket.h>

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(PACKET_FDS_MAX * sizeof(int))];
};

void fd_list_close(struct fd_list *list)
{
    while (list->count > 0)
        closep(&list->fds[--list->count]);
}

int packet_send(int fd, const void *bytes, size_t size, const struct fd_list *fds, int flags)
{
    union rights rights = { 0 };
    struct msghdr message = { .msg_iov = &(struct iovec){ (void *)bytes, size }, .msg_iovlen = 1 };
    if (fds && fds->count > 0) {
        size_t fds_size = fds->count * sizeof(int);
        rights.header.cmsg_len = CMSG_LEN(fds_size);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), fds->fds, fds_size);
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(fds_size);
    }
    return sendmsg(fd, &message, flags | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int packet_send_message(int fd, const ProtobufCMessage *message, const struct fd_list *fds, int flags)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    int r = message_pack(message, &packed);
    return r < 0 ? r : packet_send(fd, packed.data, packed.len, fds, flags);
}

int packet_receive(int fd, void *bytes, size_t size, struct fd_list *fds)
{
    union rights rights = { 0 };
    struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size }, .msg_iovlen = 1 };
    if (fds) {
        message.msg_control = &rights;
        message.msg_controllen = sizeof(rights);
    }
    ssize_t got = recvmsg(fd, &message, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got < 0 ? -errno : -EPIPE;
    if (fds && message.msg_controllen > 0 && rights.header.cmsg_type == SCM_RIGHTS) {
        fds->count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds->fds, rights.bytes + CMSG_LEN(0), fds->count * sizeof(int));
    }
    return (size_t)got == size && !(message.msg_flags & MSG_CTRUNC) ? 0 : -EPROTO;
}

int packet_receive_message(int fd, const ProtobufCMessageDescriptor *type, size_t max_bytes, void *out,
                           struct fd_list *fds)
{
    ssize_t size = recv(fd, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
    if (size <= 0)
        return size < 0 ? -errno : -EPIPE;
    if ((size_t)size > max_bytes)
        return -EPROTO;
    CLEANUP(freep) uint8_t *bytes = malloc((size_t)size);
    int r = bytes ? packet_receive(fd, bytes, (size_t)size, fds) : -ENOMEM;
    if (r < 0)
        return r;
    void *message = protobuf_c_message_unpack(type, NULL, (size_t)size, bytes);
    if (!message)
        return -EPROTO;
    *(void **)out = message;
    return 0;
}
