#include "lib/egress/members.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/thread.h"
#include "proto/registry.pb-c.h"

#include <event2/http.h>
#include <netdb.h>
#include <string.h>

#define CALL_MS 10000
#define REFRESH_MS 10000
#define RETRY_MS 250

static struct {
    pthread_mutex_t lock;
    bool is_awaited;
    struct buffer addresses;
} members = { PTHREAD_MUTEX_INITIALIZER };

const char *members_refusal(in_addr_t address)
{
    LOCK_SCOPE(&members.lock);
    if (members.is_awaited)
        return "an address that cannot be checked until a scheduler has answered";
    const in_addr_t *list = (const in_addr_t *)members.addresses.data;
    for (size_t i = 0; i < members.addresses.size / sizeof(*list); i++)
        if (list[i] == address)
            return "one of the pool's own addresses, which nothing can open";
    return NULL;
}

/* A name that does not resolve just now is of no use to a sandbox either. */
static int server_add(const char *url, struct buffer *out)
{
    static const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
    CLEANUP(freep) char *whole = NULL;
    if (asprintf(&whole, "%s%s", strstr(url, "://") ? "" : "nats://", url) < 0)
        return -ENOMEM;
    struct evhttp_uri *parts = evhttp_uri_parse(whole);
    struct addrinfo *found = NULL;
    int r = 0;
    if (parts && getaddrinfo(evhttp_uri_get_host(parts), NULL, &hints, &found) == 0) {
        for (const struct addrinfo *each = found; r == 0 && each; each = each->ai_next)
            r = buffer_append(out, &((const struct sockaddr_in *)each->ai_addr)->sin_addr, sizeof(in_addr_t));
        freeaddrinfo(found);
    }
    if (parts)
        evhttp_uri_free(parts);
    return r;
}

static int refresh(const struct service *service, struct error *err)
{
    const char *host = service->bus_access.host;
    struct subject subject = host ? subject_from_host(SUBJECT_REGISTRY, host, "addresses")
                                  : (struct subject){ SUBJECT_REGISTRY ".addresses" };
    CLEANUP(message_freep) Bus__Addresses *reply = NULL;
    struct bus_servers servers = { 0 };
    int r = bus_call(service->bus, subject.text, NULL, &bus__addresses__descriptor, &reply, deadline_in(CALL_MS), err);
    if (r < 0 || (r = bus_servers_parse(service->bus_access.urls, &servers, err)) < 0)
        return r;

    CLEANUP(buffer_clear) struct buffer next = { 0 };
    r = buffer_append(&next, reply->addresses, reply->n_addresses * sizeof(in_addr_t));
    for (int i = 0; r == 0 && i < servers.count; i++)
        r = server_add(servers.urls[i], &next);
    if (r < 0)
        return error_no_memory(err);

    LOCK_SCOPE(&members.lock);
    struct buffer last = members.addresses;
    members.addresses = next;
    members.is_awaited = false;
    next = last;
    return 0;
}

static void *keep_refreshing(void *argument)
{
    const struct service *service = argument;
    for (bool has_failed = false;;) {
        struct error err = { 0 };
        int r = refresh(service, &err);
        if (r < 0 && !has_failed)
            log_warn("cannot learn the pool's addresses, and will keep trying: %s", err.message);
        has_failed = r < 0;
        deadline_sleep(deadline_in(has_failed ? RETRY_MS : REFRESH_MS));
    }
    return NULL;
}

int members_follow(const struct service *service, struct error *err)
{
    if (!service->lease_ms && !*service->bus_access.credentials)
        return 0;
    members.is_awaited = true;
    return thread_start("members", keep_refreshing, (void *)service, err);
}
