#include "cli/client/exchange.h"

#include "cli/client/refusal.h"
#include "cli/output/report.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

#define SILENCE_DEFAULT_MS 60000
#define PROGRESS_AFTER_MS 1000
#define TRANSFER_BUFFER_BYTES (256L * 1024)
#define JSON_REPLY_MAX_BYTES ((size_t)64 * 1024 * 1024)

struct exchange {
    struct client *client;
    CURL *handle;
    struct curl_slist *headers;
    char *json_text;
    uint64_t silence_max_ms;
    uint64_t upload_bytes;
    struct buffer body;
    size_t handed_out; /* The front of `body`, which the last read gave. */
    long status;       /* 0 until the final head is complete. */
    bool has_ended;
    CURLcode result;
};

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    long status = 0;
    bool ends_head = size > 0 && (line[0] == '\r' || line[0] == '\n');
    if (ends_head && curl_easy_getinfo(exchange->handle, CURLINFO_RESPONSE_CODE, &status) == CURLE_OK && status >= 200)
        exchange->status = status;
    return one * size;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    return buffer_append(&exchange->body, bytes, size) < 0 ? 0 : one * size;
}

/* A NULL value adds nothing. */
static bool header_add(struct exchange *exchange, const char *name, const char *value)
{
    if (!value)
        return true;
    CLEANUP(buffer_clear) struct buffer line = { 0 };
    if (buffer_printf(&line, "%s: %s%c", name, value, '\0') < 0)
        return false;
    struct curl_slist *headers = curl_slist_append(exchange->headers, (const char *)line.data);
    if (headers)
        exchange->headers = headers;
    return headers != NULL;
}

static bool body_set(struct exchange *exchange, const struct api_request *request)
{
    CURL *handle = exchange->handle;
    if (request->source.read) {
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, TRANSFER_BUFFER_BYTES);
        curl_easy_setopt(handle, CURLOPT_READFUNCTION, request->source.read);
        curl_easy_setopt(handle, CURLOPT_READDATA, request->source.context);
        return header_add(exchange, "Content-Type", "application/octet-stream");
    }
    if (strcmp(request->method, "POST") != 0 && !request->json)
        return true;

    struct span body = request->bytes;
    const char *type = body.size ? "application/octet-stream" : "";
    if (request->json) {
        exchange->json_text = json_dumps(request->json, JSON_COMPACT);
        if (!exchange->json_text)
            return false;
        body = (struct span){ (const uint8_t *)exchange->json_text, strlen(exchange->json_text) };
        type = "application/json";
    }
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body.size ? (const char *)body.data : "");
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)body.size);
    /* An empty value removes a header that libcurl would add. */
    return header_add(exchange, "Content-Type", type) && header_add(exchange, "Expect", "");
}

static bool request_start(struct exchange *exchange, const struct api_request *request)
{
    CURL *handle = exchange->handle = client_handle(exchange->client, request->path);
    if (!handle || !body_set(exchange, request) || !header_add(exchange, "Idempotency-Key", request->idempotency_key))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(request->headers); i++)
        if (!header_add(exchange, request->headers[i].name, request->headers[i].value))
            return false;

    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, exchange->headers);
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, exchange->client->key);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, TRANSFER_BUFFER_BYTES);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, exchange);
    return curl_multi_add_handle(exchange->client->connections, handle) == CURLM_OK;
}

static int transfer(struct exchange *exchange, struct error *err)
{
    int count = 0;
    CURLMcode code = curl_multi_perform(exchange->client->connections, &count);
    if (code != CURLM_OK)
        return error_set(err, -EIO, "libcurl failed: %s", curl_multi_strerror(code));
    const CURLMsg *message = curl_multi_info_read(exchange->client->connections, &count);
    if (message && message->msg == CURLMSG_DONE) {
        exchange->has_ended = true;
        exchange->result = message->data.result;
    }
    return 0;
}

static bool head_is_ready(const struct exchange *exchange)
{
    return exchange->status != 0;
}

static bool body_is_ready(const struct exchange *exchange)
{
    return exchange->body.size > 0;
}

static int await(struct exchange *exchange, bool (*is_ready)(const struct exchange *), const char *doing,
                 struct error *err)
{
    struct client *client = exchange->client;
    struct curl_waitfd interrupt = { .fd = client->interrupt_fd, .events = CURL_WAIT_POLLIN };
    uint64_t started_ms = clock_monotonic_ms();
    struct deadline silence = deadline_in(exchange->silence_max_ms);
    curl_off_t sent_before = 0;

    while (!is_ready(exchange) && !exchange->has_ended) {
        if (interrupt.fd >= 0 && deadline_poll(deadline_in(0), interrupt.fd, POLLIN) > 0)
            return error_set(err, -EINTR, "interrupted");
        int r = transfer(exchange, err);
        if (r < 0 || is_ready(exchange) || exchange->has_ended)
            return r;

        curl_off_t sent = 0;
        if (curl_easy_getinfo(exchange->handle, CURLINFO_SIZE_UPLOAD_T, &sent) == CURLE_OK && sent != sent_before)
            silence = deadline_in(exchange->silence_max_ms);
        sent_before = sent;
        if (deadline_passed(silence))
            return client_explain(client, CURLE_OPERATION_TIMEDOUT, err);

        uint64_t waited_ms = clock_monotonic_ms() - started_ms;
        if (doing && waited_ms >= PROGRESS_AFTER_MS && exchange->upload_bytes)
            progress_bytes(doing, (uint64_t)sent, exchange->upload_bytes);
        else if (doing && waited_ms >= PROGRESS_AFTER_MS)
            progress_show("%s... %" PRIu64 " s", doing, waited_ms / 1000);
        struct deadline wake = doing ? deadline_earlier(silence, deadline_in(PROGRESS_AFTER_MS)) : silence;
        if (curl_multi_poll(client->connections, &interrupt, interrupt.fd >= 0, deadline_left_ms(wake), NULL))
            return error_set(err, -EIO, "libcurl cannot wait for the server");
    }
    return 0;
}

int exchange_open(struct client *client, const struct api_request *request, struct exchange **out, struct error *err)
{
    CLEANUP(exchange_freep) struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange)
        return error_no_memory(err);
    exchange->client = client;
    exchange->silence_max_ms = request->silence_max_ms ? request->silence_max_ms : SILENCE_DEFAULT_MS;
    exchange->upload_bytes = request->source.size_bytes;
    if (!request_start(exchange, request))
        return error_no_memory(err);

    int r = await(exchange, head_is_ready, request->doing, err);
    if (request->doing)
        progress_clear();
    if (r < 0)
        return r;
    if (!exchange->status)
        return client_explain(client, exchange->result, err);

    client->was_reached = true;
    if (exchange->status >= 300) {
        json_auto_t *body = NULL;
        (void)exchange_read_json(exchange, &body, err);
        return refusal_of_reply(client->url, exchange->status, body, err);
    }
    *out = TAKE(exchange);
    return 0;
}

void exchange_freep(struct exchange **exchange)
{
    struct exchange *self = TAKE(*exchange);
    if (!self)
        return;
    curl_multi_remove_handle(self->client->connections, self->handle);
    curl_easy_cleanup(self->handle);
    curl_slist_free_all(self->headers);
    buffer_clear(&self->body);
    free(self->json_text);
    free(self);
}

int exchange_read(struct exchange *exchange, struct span *out, struct error *err)
{
    buffer_consume(&exchange->body, exchange->handed_out);
    exchange->handed_out = 0;

    int r = await(exchange, body_is_ready, NULL, err);
    if (r < 0)
        return r;
    if (!body_is_ready(exchange) && exchange->result != CURLE_OK)
        return client_explain(exchange->client, exchange->result, err);
    exchange->handed_out = exchange->body.size;
    *out = (struct span){ exchange->body.data, exchange->body.size };
    return 0;
}

int exchange_read_json(struct exchange *exchange, json_t **out, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    struct span piece = { 0 };
    do {
        int r = exchange_read(exchange, &piece, err);
        if (r < 0)
            return r;
        if (text.size + piece.size > JSON_REPLY_MAX_BYTES || buffer_append(&text, piece.data, piece.size) < 0)
            return error_set(err, -EMSGSIZE, "the reply from %s is too large", exchange->client->url);
    } while (piece.size > 0);

    json_auto_t *reply = text.size ? json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL) : NULL;
    if (text.size && !json_is_object(reply))
        return error_set(err, -EPROTO, "the server at %s does not answer as Berth does; check BERTH_URL",
                         exchange->client->url);
    *out = TAKE(reply);
    return 0;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    struct curl_header *header = NULL;
    return curl_easy_header(exchange->handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : NULL;
}
