/* A way to the HTTP API: its address, the key, and connections that are kept open. One thread uses a client. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"

#include <curl/curl.h>

struct client {
    char url[1024]; /* With no final slash. */
    char key[256];
    bool is_loopback;
    bool was_reached; /* It has answered, so a failure to connect is probably a restart. */
    int interrupt_fd; /* While this is readable, every wait fails with -EINTR. -1 for none. */
    CURLM *connections;
};

/* From BERTH_URL and BERTH_API_KEY, or else the Berth of the default directory. Call it before any thread starts. */
int client_open(struct client **out, struct error *err);

/* The same server, for another thread or for calls made while a stream is open. */
int client_clone(const struct client *client, struct client **out, struct error *err);
void client_freep(struct client **client);

/* A handle for a path on the server, with the options that all requests share. NULL without memory. */
CURL *client_handle(const struct client *client, const char *path);

/* Explains a failure of the connection, as ERROR_UNAVAILABLE if trying again can help. */
int client_explain(const struct client *client, CURLcode code, struct error *err);

/* One run of attempts. Declare it as `{ 0 }`, and zero it again after progress. */
struct retry {
    struct deadline until;
    uint64_t delay_ms;
};

/* After a failure: waits and returns true if it may pass, as when a service restarts, and there is time left. */
bool client_retries(struct client *client, struct retry *retry, const struct error *err);
