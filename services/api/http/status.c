#include "services/api/http/status.h"

#include "lib/text.h"

#include <string.h>

static const struct status_form {
    unsigned status, retry_seconds;
} forms[ERROR_KIND_COUNT] = {
    [ERROR_INTERNAL] = { 500, 1 }, [ERROR_INVALID] = { 400 },      [ERROR_UNAUTHORIZED] = { 401 },
    [ERROR_FORBIDDEN] = { 403 },   [ERROR_NOT_FOUND] = { 404 },    [ERROR_CONFLICT] = { 409 },
    [ERROR_IDEMPOTENCY] = { 409 }, [ERROR_PRECONDITION] = { 412 }, [ERROR_QUOTA] = { 429 },
    [ERROR_RATE] = { 429, 1 },     [ERROR_CAPACITY] = { 503, 5 },  [ERROR_UNAVAILABLE] = { 503, 1 },
    [ERROR_TIMEOUT] = { 503, 2 },  [ERROR_MOVED] = { 503, 1 },     [ERROR_WRONG_SHAPE] = { 422 },
    [ERROR_TOO_LARGE] = { 413 },
};

static const struct status_form *form_of(const struct error *err)
{
    return &forms[(unsigned)err->kind < ERROR_KIND_COUNT ? err->kind : ERROR_INTERNAL];
}

int failure_set_status(struct error *err, int code, unsigned status)
{
    char text[16];
    (void)text_format(text, sizeof(text), "%u", status);
    error_add_detail(err, FAILURE_STATUS_KEY, text);
    return error_negative(code);
}

unsigned failure_status(const struct error *err)
{
    const char *text = error_get_detail(err, FAILURE_STATUS_KEY);
    uint64_t status = 0;
    return text && text_to_u64(text, 599, &status) == 0 ? (unsigned)status : form_of(err)->status;
}

unsigned failure_retry_seconds(const struct error *err)
{
    const char *text = err->kind == ERROR_RATE ? error_get_detail(err, "retry_after") : NULL;
    uint64_t seconds = 0;
    return text && text_to_u64(text, UINT32_MAX, &seconds) == 0 && seconds ? (unsigned)seconds
                                                                           : form_of(err)->retry_seconds;
}

bool failure_has_reason(const struct error *err, const char *reason)
{
    const char *given = error_get_detail(err, "reason");
    return given && strcmp(given, reason) == 0;
}
