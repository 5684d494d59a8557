/* One HTTP request and its reply. The reply's body is pulled, so a slow consumer slows the server. */
#pragma once

#include "cli/client/client.h"
#include "lib/reader.h"

#include <jansson.h>

#define EXCHANGE_HEADERS_MAX 2

struct api_request {
    const char *method;
    const char *path;
    struct api_header {
        const char *name;
        const char *value; /* NULL leaves the header out. */
    } headers[EXCHANGE_HEADERS_MAX];
    const char *idempotency_key;

    /* The body is one of these three, or absent. */
    const json_t *json;
    struct span bytes;
    struct {
        curl_read_callback read;
        void *context;
        uint64_t size_bytes; /* Optional. With it, `doing` gets a bar. */
    } source;

    uint64_t silence_max_ms; /* How long nothing may move, either way. 0 means a minute. */
    bool is_patient;         /* It may wait for ever, so an attempt that lasted starts the retries afresh. */
    const char *doing;       /* Shown as progress if the reply is slow to come. */
};

struct exchange;

/* Returns once a successful reply has begun. The API's refusals become errors. A client has one exchange at a time. */
int exchange_open(struct client *client, const struct api_request *request, struct exchange **out, struct error *err);
void exchange_freep(struct exchange **exchange);

/* The next bytes of the body, which last until the next call. They are empty at its end. After -EINTR it can go on. */
int exchange_read(struct exchange *exchange, struct span *out, struct error *err);

/* The rest of the body as a JSON object, or NULL if it is empty. */
int exchange_read_json(struct exchange *exchange, json_t **out, struct error *err);

/* NULL if the reply has no such header. */
const char *exchange_header(const struct exchange *exchange, const char *name);
