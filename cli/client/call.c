#include "cli/client/call.h"

#include "cli/client/field.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/text.h"

#include <stdarg.h>

/* Longer than the API takes to find that a service is away. */
#define BRIEF_ATTEMPT_MS 10000
#define PAGE_ITEMS "1000"

void api_path_format(struct api_path *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
}

int api_path_add(struct api_path *path, const char *name, const char *value, struct error *err)
{
    if (!value)
        return 0;
    char *safe_name = curl_easy_escape(NULL, name, 0);
    char *safe_value = curl_easy_escape(NULL, value, 0);
    size_t length = strlen(path->text);
    bool fits = safe_name && safe_value &&
                text_format(path->text + length, sizeof path->text - length, "%c%s=%s",
                            strchr(path->text, '?') ? '&' : '?', safe_name, safe_value) == 0;
    curl_free(safe_name);
    curl_free(safe_value);
    return fits ? 0 : error_refuse(err, ERROR_TOO_LARGE, "the %s is too long", name);
}

static int call_once(struct client *client, const struct api_request *request, json_t **reply, struct error *err)
{
    CLEANUP(exchange_freep) struct exchange *exchange = NULL;
    int r = exchange_open(client, request, &exchange, err);
    return r < 0 ? r : exchange_read_json(exchange, reply, err);
}

int call_json(struct client *client, struct api_request request, json_t **reply, struct error *err)
{
    char key[ID_SIZE];
    id_generate("cli_", key);
    if (strcmp(request.method, "GET") != 0)
        request.idempotency_key = key;

    json_auto_t *unwanted = NULL;
    struct retry retry = { 0 };
    int r = 0;
    do {
        struct deadline brief = deadline_in(BRIEF_ATTEMPT_MS);
        r = call_once(client, &request, reply ? reply : &unwanted, err);
        if (request.is_patient && deadline_passed(brief))
            retry = (struct retry){ 0 };
    } while (r < 0 && client_retries(client, &retry, err));
    return r;
}

int call_get(struct client *client, const char *path, json_t **reply, struct error *err)
{
    return call_json(client, (struct api_request){ .method = "GET", .path = path }, reply, err);
}

static int page_get(struct client *client, struct api_path path, const char *cursor, json_t **page, struct error *err)
{
    int r = api_path_add(&path, "limit", PAGE_ITEMS, err);
    if (r == 0)
        r = api_path_add(&path, "cursor", cursor, err);
    return r < 0 ? r : call_get(client, path.text, page, err);
}

int call_pages(struct client *client, const struct api_path *path,
               int (*visit)(void *context, const json_t *page, struct error *err), void *context, struct error *err)
{
    json_auto_t *cursor = NULL;
    do {
        json_auto_t *page = NULL;
        int r = page_get(client, *path, json_string_value(cursor), &page, err);
        if (r == 0 && !json_is_array(json_object_get(page, "data")))
            return error_set(err, -EPROTO, "the server at %s sent no list; check BERTH_URL", client->url);
        if (r == 0)
            r = visit(context, page, err);
        if (r < 0)
            return r;
        json_decref(cursor);
        cursor = json_incref(json_object_get(page, "next_cursor"));
    } while (json_is_string(cursor));
    return 0;
}

static int page_collect(void *all, const json_t *page, struct error *err)
{
    return json_array_extend(all, json_object_get(page, "data")) < 0 ? error_no_memory(err) : 0;
}

int call_list(struct client *client, const struct api_path *path, json_t **items, struct error *err)
{
    json_auto_t *all = json_array();
    int r = call_pages(client, path, page_collect, all, err);
    if (r == 0)
        *items = TAKE(all);
    return r;
}

static bool operation_has_ended(const json_t *operation)
{
    return json_is_object(operation) && !field_is(operation, "state", "queued") &&
           !field_is(operation, "state", "running");
}

int call_operation(struct client *client, struct api_request request, json_t **operation, struct error *err)
{
    struct deadline deadline = deadline_in(OPERATION_MAX_MS);
    request.silence_max_ms = OPERATION_MAX_MS;
    json_auto_t *accepted = NULL;
    int r = call_json(client, request, &accepted, err);
    if (r < 0)
        return r;

    struct operation_id id;
    if (operation_id_parse(field_text(accepted, "operation_id"), &id) < 0)
        return error_set(err, -EPROTO, "the server at %s sent no operation; check BERTH_URL", client->url);

    /* The server's own wait is bounded, and may be the shorter. */
    struct api_path path;
    api_path_format(&path, "/v1/operations/%s?wait=true", id.text);
    request.method = "GET";
    request.json = NULL;
    request.path = path.text;
    json_auto_t *latest = json_incref(json_object_get(accepted, "operation"));
    while (!operation_has_ended(latest)) {
        if (deadline_passed(deadline))
            return error_set(err, -ETIMEDOUT, "gave up waiting for the operation %s", id.text);
        json_decref(TAKE(latest));
        r = call_json(client, request, &latest, err);
        if (r < 0)
            return r;
    }
    *operation = TAKE(latest);
    return 0;
}
