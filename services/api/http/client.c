#include "services/api/http/client.h"

#include "services/api/alarm.h"

#include <stdlib.h>
#include <sys/socket.h>

/* As long as a session lives. A peer that has vanished is found much sooner, by TCP. */
#define LONG_PATIENCE_MS (24ULL * 3600 * 1000)

struct http_client {
    struct http_clients *all;
    int fd;
    bool is_cut_off;
    struct alarm alarm;
    struct alarm_clock *clock; /* The one that the alarm is set on. */
};

int http_clients_start(struct http_clients *clients, unsigned count_max, uint64_t brief_ms, struct error *err)
{
    clients->count_max = count_max;
    int r = 0;
    for (size_t i = 0; r == 0 && i < HTTP_PATIENCE_COUNT; i++)
        r = alarm_clock_start(i == HTTP_PATIENCE_LONG ? LONG_PATIENCE_MS : brief_ms, &clients->clocks[i], err);
    return r;
}

static bool cut_off(void *context)
{
    struct http_client *client = context;
    (void)shutdown(client->fd, SHUT_RDWR);
    if (!client->is_cut_off)
        client->all->count--;
    client->is_cut_off = true;
    return false;
}

struct http_client *http_client_new(struct http_clients *clients, int fd)
{
    while (clients->count >= clients->count_max)
        if (!alarm_clock_ring_first(clients->clocks[HTTP_PATIENCE_IDLE]))
            return NULL;
    struct http_client *client = malloc(sizeof(*client));
    if (!client)
        return NULL;
    *client = (struct http_client){ .all = clients, .fd = fd, .alarm = { cut_off, client } };
    clients->count++;
    http_client_await(client, HTTP_PATIENCE_IDLE);
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    http_client_serve(client);
    if (!client->is_cut_off)
        client->all->count--;
    free(client);
}

void http_client_await(struct http_client *client, enum http_patience patience)
{
    http_client_serve(client);
    client->clock = client->all->clocks[patience];
    alarm_set(client->clock, &client->alarm);
}

void http_client_serve(struct http_client *client)
{
    if (client->clock)
        alarm_stop(client->clock, &client->alarm);
    client->clock = NULL;
}
