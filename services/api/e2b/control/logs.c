/* A sandbox's logs are its audit records. They outlive it. */
#include "services/api/core/audit.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/query.h"
#include "services/api/http/json_text.h"
#include "services/api/http/time_text.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"

#include <string.h>

#define LINES_MAX 1000

/* Takes the record's own proofs out of it, and puts in what E2B's tools look for. */
static json_t *line_of(json_t *record)
{
    static const char *const proofs[] = { "hash", "prev_hash", "sandbox_id" };
    for (size_t i = 0; i < ARRAY_SIZE(proofs); i++)
        (void)json_object_del(record, proofs[i]);
    bool is_warning = field_get(record, "error") || strcmp(field_text_or_empty(record, "verdict"), "deny") == 0;
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (json_object_update_new(record, json_pack("{ss ss}", "level", is_warning ? "WARN" : "INFO", "logger",
                                                 field_text_or_empty(record, "kind"))) < 0 ||
        json_text_append(&text, record) < 0)
        return NULL;
    return json_pack("{ss so}", "timestamp", field_text_or_empty(record, "time"), "line",
                     value_bytes(text.data, text.size));
}

static int add_lines(const Bus__AuditPage *page, uint64_t start_ms, uint64_t limit, json_t *lines, struct error *err)
{
    for (size_t i = 0; i < page->n_records && json_array_size(lines) < limit; i++) {
        CLEANUP(json_decrefp) json_t *record = json_loads(page->records[i], 0, NULL);
        int64_t time_ms = 0;
        if (time_text_parse(field_text_or_empty(record, "time"), &time_ms) == 0 && time_ms >= (int64_t)start_ms &&
            json_array_append_new(lines, line_of(record)) < 0)
            return error_no_memory(err);
    }
    return 0;
}

int e2b_logs(struct e2b_request *request, struct error *err)
{
    uint64_t start_ms = 0, limit = LINES_MAX;
    struct sandbox_ref sandbox;
    if (e2b_query_number(request, "start", INT64_MAX, &start_ms, err) < 0 ||
        e2b_query_number(request, "limit", LINES_MAX, &limit, err) < 0 ||
        e2b_request_sandbox(request, &sandbox, err) < 0)
        return error_kind_code(err->kind);

    CLEANUP(json_decrefp) json_t *lines = json_array();
    Bus__AuditRequest query = BUS__AUDIT_REQUEST__INIT;
    query.limit = LINES_MAX;
    for (bool has_more = true; has_more && json_array_size(lines) < limit;) {
        CLEANUP(message_freep) Bus__AuditPage *page = NULL;
        int r = audit_fetch(&sandbox, &query, &page, err);
        if (r == 0)
            r = add_lines(page, start_ms, limit, lines, err);
        if (r < 0)
            return r;
        query.after = page->last_seq;
        has_more = page->more;
    }
    return e2b_reply(request, 200, json_pack("{sO s[]}", "logs", lines, "logEntries"), err);
}
