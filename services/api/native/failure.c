#include "services/api/native/failure.h"

#include "lib/text.h"
#include "services/api/native/value.h"

#include <string.h>

/* The detail that carries a status of the handler's choice. Clients never see it. */
#define STATUS_KEY "http_status"

static const struct failure_form {
    unsigned status;
    const char *control_code, *data_code;
    unsigned retry_seconds;
} forms[ERROR_KIND_COUNT] = {
    [ERROR_INTERNAL] = { 500, "internal", "internal", 1 },
    [ERROR_INVALID] = { 400, "invalid_request", "invalid_request" },
    [ERROR_UNAUTHORIZED] = { 401, "unauthorized", "unauthorized" },
    [ERROR_FORBIDDEN] = { 403, "forbidden", "forbidden" },
    [ERROR_NOT_FOUND] = { 404, "not_found", "not_found" },
    [ERROR_CONFLICT] = { 409, "conflict", "conflict" },
    [ERROR_IDEMPOTENCY] = { 409, "idempotency_conflict", "conflict" },
    [ERROR_PRECONDITION] = { 412, "failed_precondition", "upstream_error" },
    [ERROR_QUOTA] = { 429, "quota_exceeded", "rate_limited" },
    [ERROR_RATE] = { 429, "rate_limited", "rate_limited", 1 },
    [ERROR_CAPACITY] = { 503, "capacity_unavailable", "service_unavailable", 5 },
    [ERROR_UNAVAILABLE] = { 503, "service_unavailable", "service_unavailable", 1 },
    [ERROR_TIMEOUT] = { 503, "service_unavailable", "not_ready", 2 },
    [ERROR_MOVED] = { 503, "service_unavailable", "service_unavailable", 1 },
    [ERROR_WRONG_SHAPE] = { 422, "invalid_request", "invalid_request" },
    [ERROR_TOO_LARGE] = { 413, "invalid_request", "invalid_request" },
};

static const struct failure_form *form_of(const struct error *err)
{
    return &forms[(unsigned)err->kind < ERROR_KIND_COUNT ? err->kind : ERROR_INTERNAL];
}

int failure_set_status(struct error *err, int code, unsigned status)
{
    char text[16];
    (void)text_format(text, sizeof(text), "%u", status);
    error_add_detail(err, STATUS_KEY, text);
    return error_negative(code);
}

unsigned failure_status(const struct error *err)
{
    const char *text = error_get_detail(err, STATUS_KEY);
    uint64_t status = 0;
    return text && text_to_u64(text, 599, &status) == 0 ? (unsigned)status : form_of(err)->status;
}

unsigned failure_retry_seconds(const struct error *err)
{
    return form_of(err)->retry_seconds;
}

const char *failure_code(const struct error *err)
{
    return form_of(err)->control_code;
}

bool failure_has_reason(const struct error *err, const char *reason)
{
    const char *given = error_get_detail(err, "reason");
    return given && strcmp(given, reason) == 0;
}

json_t *failure_to_control_json(const struct error *err, const char *request_id)
{
    CLEANUP(json_decrefp) json_t *details = json_array();
    for (size_t i = 0; i < err->detail_count; i++) {
        const struct error_detail *detail = &err->details[i];
        if (strcmp(detail->key, STATUS_KEY) != 0 &&
            json_array_append_new(details,
                                  json_pack("{ss so}", "key", detail->key, "value", value_text(detail->value))))
            return NULL;
    }
    return json_pack("{ss so ss sb sO}", "code", failure_code(err), "message", value_text(err->message), "request_id",
                     request_id, "retryable", failure_retry_seconds(err) > 0, "details", details);
}

json_t *failure_to_data_json(const struct error *err)
{
    CLEANUP(json_decrefp) json_t *details = json_object();
    for (size_t i = 0; i < err->detail_count; i++) {
        const struct error_detail *detail = &err->details[i];
        if (strcmp(detail->key, STATUS_KEY) != 0 &&
            json_object_set_new(details, detail->key, value_text(detail->value)))
            return NULL;
    }
    bool is_upstream = failure_status(err) == 502 || failure_status(err) == 504;
    return json_pack("{ss so sb sO*}", "code", is_upstream ? "upstream_error" : form_of(err)->data_code, "message",
                     value_text(err->message), "retryable", failure_retry_seconds(err) > 0, "details",
                     json_object_size(details) > 0 ? details : NULL);
}
