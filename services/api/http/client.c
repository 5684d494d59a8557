#include "services/api/http/client.h"

#include "services/api/alarm.h"

#include <stdlib.h>
#include <sys/socket.h>

/* As long as a session lives. A peer that has vanished is found much sooner, by TCP. */
#define LONG_PATIENCE_MS (24ULL * 3600 * 1000)

struct http_client {
    const struct http_timeouts *timeouts;
    int fd;
    struct alarm alarm;
    struct alarm_clock *clock; /* The one that the alarm is set on. */
};

int http_timeouts_start(struct http_timeouts *timeouts, uint64_t brief_ms, struct error *err)
{
    int r = alarm_clock_start(brief_ms, &timeouts->clocks[HTTP_PATIENCE_BRIEF], err);
    if (r < 0)
        return r;
    return alarm_clock_start(LONG_PATIENCE_MS, &timeouts->clocks[HTTP_PATIENCE_LONG], err);
}

static bool cut_off(void *context)
{
    const struct http_client *client = context;
    (void)shutdown(client->fd, SHUT_RDWR);
    return false;
}

struct http_client *http_client_new(const struct http_timeouts *timeouts, int fd)
{
    struct http_client *client = malloc(sizeof(*client));
    if (client)
        *client = (struct http_client){ .timeouts = timeouts, .fd = fd, .alarm = { cut_off, client } };
    return client;
}

void http_client_free(struct http_client *client)
{
    if (client)
        http_client_serve(client);
    free(client);
}

void http_client_await(struct http_client *client, enum http_patience patience)
{
    http_client_serve(client);
    client->clock = client->timeouts->clocks[patience];
    alarm_set(client->clock, &client->alarm);
}

void http_client_serve(struct http_client *client)
{
    if (client->clock)
        alarm_stop(client->clock, &client->alarm);
    client->clock = NULL;
}
