#include "services/api/native/failure.h"

#include "services/api/json/value.h"

#include <string.h>

static const struct failure_form {
    const char *control_code, *data_code;
} forms[ERROR_KIND_COUNT] = {
    [ERROR_INTERNAL] = { "internal", "internal" },
    [ERROR_INVALID] = { "invalid_request", "invalid_request" },
    [ERROR_UNAUTHORIZED] = { "unauthorized", "unauthorized" },
    [ERROR_FORBIDDEN] = { "forbidden", "forbidden" },
    [ERROR_NOT_FOUND] = { "not_found", "not_found" },
    [ERROR_CONFLICT] = { "conflict", "conflict" },
    [ERROR_IDEMPOTENCY] = { "idempotency_conflict", "conflict" },
    [ERROR_PRECONDITION] = { "failed_precondition", "upstream_error" },
    [ERROR_QUOTA] = { "quota_exceeded", "rate_limited" },
    [ERROR_RATE] = { "rate_limited", "rate_limited" },
    [ERROR_CAPACITY] = { "capacity_unavailable", "service_unavailable" },
    [ERROR_UNAVAILABLE] = { "service_unavailable", "service_unavailable" },
    [ERROR_TIMEOUT] = { "service_unavailable", "not_ready" },
    [ERROR_MOVED] = { "service_unavailable", "service_unavailable" },
    [ERROR_WRONG_SHAPE] = { "invalid_request", "invalid_request" },
    [ERROR_TOO_LARGE] = { "invalid_request", "invalid_request" },
};

static const struct failure_form *form_of(const struct error *err)
{
    return &forms[(unsigned)err->kind < ERROR_KIND_COUNT ? err->kind : ERROR_INTERNAL];
}

const char *failure_code(const struct error *err)
{
    return form_of(err)->control_code;
}

json_t *failure_to_control_json(const struct error *err, const char *request_id)
{
    CLEANUP(json_decrefp) json_t *details = json_array();
    for (size_t i = 0; i < err->detail_count; i++) {
        const struct error_detail *detail = &err->details[i];
        if (strcmp(detail->key, FAILURE_STATUS_KEY) != 0 &&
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
        if (strcmp(detail->key, FAILURE_STATUS_KEY) != 0 &&
            json_object_set_new(details, detail->key, value_text(detail->value)))
            return NULL;
    }
    bool is_upstream = failure_status(err) == 502 || failure_status(err) == 504;
    return json_pack("{ss so sb sO*}", "code", is_upstream ? "upstream_error" : form_of(err)->data_code, "message",
                     value_text(err->message), "retryable", failure_retry_seconds(err) > 0, "details",
                     json_object_size(details) > 0 ? details : NULL);
}
