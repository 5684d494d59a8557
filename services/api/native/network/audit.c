/* A sandbox's audit log, by page or as a stream. Records and seals pass unchanged, or they would not verify. */
#include "services/api/core/audit.h"
#include "lib/cleanup.h"
#include "services/api/http/sse.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/feed.h"
#include "services/api/native/network/network.h"
#include "services/api/native/page.h"

struct audit_reader {
    struct sandbox_ref sandbox;
    Bus__AuditRequest query;
    int client_fd;
    Bus__AuditPage *page; /* Fetched, and not yet sent. */
};

static void clear_reader(void *context)
{
    struct audit_reader *reader = context;
    message_free(reader->page);
}

/* A damaged record is shown as the text that it is, so that it can be seen and fails to verify. */
static json_t *stored_to_json(const char *text)
{
    json_t *value = json_loads(text, 0, NULL);
    return value ? value : json_pack("{so}", "damaged", value_text(text));
}

static int stream_records(void *context, struct buffer *out)
{
    struct audit_reader *reader = context;
    if (wakeup_client_has_left(reader->client_fd))
        return -ECONNRESET;
    struct error err = { 0 };
    CLEANUP(message_freep) Bus__AuditPage *page = TAKE(reader->page);
    if (!page && audit_fetch(&reader->sandbox, &reader->query, &page, &err) < 0)
        return feed_emit_failure(&err, feed_emit_sse, out);

    for (size_t i = 0; i < page->n_records; i++) {
        json_t *record = stored_to_json(page->records[i]);
        const json_t *seq = json_object_get(record, "seq");
        if (sse_append(out, json_is_integer(seq) ? json_integer_value(seq) : SSE_NO_ID, "audit", record) < 0)
            return -ENOMEM;
    }
    reader->query.after = page->last_seq;
    reader->query.wait_ms = SSE_SILENCE_MS;
    if (page->finished)
        return 0;
    return page->n_records > 0 ? 1 : sse_keep_alive(out);
}

static int reply_page(struct request *request, const struct page *page, const Bus__AuditPage *found, struct error *err)
{
    CLEANUP(json_decrefp) json_t *data = json_array();
    for (size_t i = 0; i < found->n_records; i++)
        if (json_array_append_new(data, stored_to_json(found->records[i])) < 0)
            return error_no_memory(err);
    const struct page_position last = { found->last_seq };
    CLEANUP(json_decrefp) json_t *body = page_to_json(page, TAKE(data), found->more ? &last : NULL);
    if (json_object_set_new(body, "seal", stored_to_json(found->seal)) < 0)
        return error_no_memory(err);
    return request_reply(request, 200, TAKE(body), err);
}

static int parse_filter(const struct request *request, const char *name, const char *const *choices, const char **out,
                        struct error *err)
{
    const char *text = http_query(request->http, name);
    unsigned index = 0;
    int r = text ? field_choose(text, name, choices, &index, err) : 0;
    if (r == 0 && text)
        *out = text;
    return r;
}

int handle_audit_log(struct request *request, struct error *err)
{
    static const char *const kinds[] = { "lifecycle", "exec", "dns", "egress", "credential", NULL };
    static const char *const verdicts[] = { "allow", "deny", NULL };
    int r = request_take_tenant(request, err);
    if (r < 0)
        return r;
    struct audit_reader *reader = arena_alloc(&request->arena, 1, sizeof(*reader));
    if (!reader)
        return error_no_memory(err);
    *reader = (struct audit_reader){
        .sandbox = { .core = request->core, .tenant = request->tenant },
        .query = BUS__AUDIT_REQUEST__INIT,
        .client_fd = http_client_fd(request->http),
    };
    http_defer(request->http, clear_reader, reader);

    struct page page;
    bool streams = sse_is_wanted(request->http);
    int64_t last_event_id = SSE_NO_ID;
    if (request_sandbox_id(request, &reader->sandbox.id, err) < 0 || page_parse(request, "audit", &page, err) < 0 ||
        parse_filter(request, "kind", kinds, &reader->query.kind, err) < 0 ||
        parse_filter(request, "verdict", verdicts, &reader->query.verdict, err) < 0 ||
        (streams && request_last_event_id(request, &last_event_id, err) < 0))
        return -EINVAL;
    reader->query.after = last_event_id == SSE_NO_ID ? page.after.number : (uint64_t)last_event_id;
    reader->query.limit = page.limit;

    r = audit_fetch(&reader->sandbox, &reader->query, &reader->page, err);
    if (r < 0)
        return r;
    return streams ? sse_reply(request->http, 200, stream_records, reader, err)
                   : reply_page(request, &page, reader->page, err);
}
