#include "lib/listener.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

/* Connections inherit these from the listener. */
static const struct {
    int level, name, value;
} socket_options[] = {
    { SOL_SOCKET, SO_REUSEADDR, 1 },
    /* An event or a keystroke goes out at once. */
    { IPPROTO_TCP, TCP_NODELAY, 1 },
    /* What lies here when a client drops must still be in the guest's ring when it resumes. */
    { SOL_SOCKET, SO_SNDBUF, 192 * 1024 },
    /* A peer that has vanished is found in two minutes. */
    { SOL_SOCKET, SO_KEEPALIVE, 1 },
    { IPPROTO_TCP, TCP_KEEPIDLE, 60 },
    { IPPROTO_TCP, TCP_KEEPINTVL, 15 },
    { IPPROTO_TCP, TCP_KEEPCNT, 4 },
};

static void addrinfo_freep(struct addrinfo **info)
{
    if (*info)
        freeaddrinfo(*info);
}

static int parse_address(const char *text, struct addrinfo **out, struct error *err)
{
    static const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    const char *colon = strrchr(text, ':');
    int brackets = colon && text[0] == '[' && colon[-1] == ']';
    char host[INET6_ADDRSTRLEN];
    uint64_t port = 0;
    if (!colon || text_to_u64(colon + 1, UINT16_MAX, &port) < 0 || port == 0 ||
        text_format(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * brackets, text + brackets) < 0 ||
        getaddrinfo(host, colon + 1, &hints, out) != 0)
        return error_refuse(err, ERROR_INVALID, "'%s' is not an address such as 127.0.0.1:8080 or [::1]:8080", text);
    return 0;
}

int listener_check(const char *text, struct error *err)
{
    CLEANUP(addrinfo_freep) struct addrinfo *info = NULL;
    return parse_address(text, &info, err);
}

int listener_open(const char *address, struct error *err)
{
    CLEANUP(addrinfo_freep) struct addrinfo *info = NULL;
    int r = parse_address(address, &info, err);
    if (r < 0)
        return r;

    CLEANUP(closep) int fd = socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return error_errno(err, -errno, "cannot make a socket for %s", address);
    for (size_t i = 0; i < ARRAY_SIZE(socket_options); i++)
        if (setsockopt(fd, socket_options[i].level, socket_options[i].name, &socket_options[i].value, sizeof(int)) < 0)
            return error_errno(err, -errno, "cannot set up the socket for %s", address);
    if (bind(fd, info->ai_addr, info->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, -errno, "cannot listen on %s", address);
    return take_fd(&fd);
}
