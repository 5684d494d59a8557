#include "cli/client/refusal.h"

#include "cli/client/field.h"
#include "lib/cleanup.h"

static const struct meaning {
    const char *code;
    enum error_kind kind;
    const char *fix;
    bool is_lasting; /* The API may call it retryable, but waiting would only hide it from the user. */
} meanings[] = {
    { "invalid_request", ERROR_INVALID },
    { "unauthorized", ERROR_UNAUTHORIZED, "check BERTH_API_KEY; `berth env` prints this host's key" },
    { "forbidden", ERROR_FORBIDDEN },
    { "not_found", ERROR_NOT_FOUND },
    { "conflict", ERROR_CONFLICT },
    { "failed_precondition", ERROR_PRECONDITION },
    { "quota_exceeded", ERROR_QUOTA, "delete a sandbox with `berth rm`" },
    { "rate_limited", ERROR_RATE },
    { "capacity_unavailable", ERROR_CAPACITY, "make room with `berth rm` or `berth suspend`, or ask for less", true },
    { "internal", ERROR_INTERNAL, NULL, true },
    { "upstream_error", ERROR_INTERNAL, NULL, true },
    { "service_unavailable", ERROR_UNAVAILABLE, "see `berth status`" },
    { "not_ready", ERROR_UNAVAILABLE },
};

static struct meaning meaning_of(const char *code)
{
    for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
        if (strcmp(meanings[i].code, code) == 0)
            return meanings[i];
    return (struct meaning){ .code = code, .kind = ERROR_INTERNAL };
}

static const char *detail_of(const json_t *refusal, const char *key)
{
    /* A list on the control plane, and an object on the data plane. */
    const json_t *details = json_object_get(refusal, "details");
    size_t i = 0;
    json_t *detail = NULL;
    json_array_foreach (details, i, detail)
        if (field_is(detail, "key", key))
            return field_text(detail, "value");
    return field_text(details, key);
}

static int refuse(struct meaning meaning, const char *message, struct error *err)
{
    return error_refuse(err, meaning.kind, "%s%s%s", message, meaning.fix ? "; " : "", meaning.fix ? meaning.fix : "");
}

int refusal_of_event(const json_t *event, struct error *err)
{
    struct meaning meaning = meaning_of(field_text(event, "code"));
    if (field_flag(event, "retryable") && !meaning.is_lasting)
        meaning.kind = ERROR_UNAVAILABLE;
    if (strcmp(detail_of(event, "state"), "stopped") == 0)
        meaning.fix = "start it with `berth start`";

    int r = refuse(meaning, field_text(event, "message"), err);
    const char *resource = detail_of(event, "resource");
    if (*resource)
        error_add_detail(err, "resource", resource);
    return r;
}

int refusal_of_reply(const char *url, long status, const json_t *body, struct error *err)
{
    const json_t *nested = json_object_get(body, "error");
    const json_t *refusal = nested ? nested : body;
    if (*field_text(refusal, "code"))
        return refusal_of_event(refusal, err);

    /* What a load balancer says while the API behind it restarts. */
    if (status >= 502 && status <= 504)
        return error_refuse(err, ERROR_UNAVAILABLE, "Berth at %s is unavailable (HTTP %ld)", url, status);
    return error_set(err, -EPROTO, "the server at %s does not answer as Berth does (HTTP %ld); check BERTH_URL", url,
                     status);
}

int refusal_of_operation(const json_t *operation, struct error *err)
{
    const char *message = field_text(json_object_get(operation, "terminal_error"), "message");
    return refuse(meaning_of(field_text(operation, "terminal_error_code")),
                  *message ? message : "the operation did not succeed", err);
}
