#include "services/api/e2b/request.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field.h"

#include <inttypes.h>

int e2b_request_sandbox(const struct e2b_request *request, struct sandbox_ref *out, struct error *err)
{
    *out = (struct sandbox_ref){ .core = request->core, .tenant = request->tenant };
    /* To a client an ID has no form, so a malformed one is only one that does not exist. */
    if (e2b_sandbox_id_parse(request->params[0], &out->id) < 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no sandbox '%.64s'", request->params[0]);
    return 0;
}

int e2b_request_record(const struct e2b_request *request, struct sandbox_ref *sandbox, Bus__Sandbox **out,
                       struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = e2b_request_sandbox(request, sandbox, err);
    if (r == 0)
        r = directory_read(sandbox, &record, err);
    if (r < 0)
        return r;
    if (record->state == BUS__SANDBOX__STATE__DELETING)
        return error_refuse(err, ERROR_NOT_FOUND, "the sandbox %s is being deleted", request->params[0]);
    *out = TAKE(record);
    return 0;
}

struct operation_caller e2b_request_caller(const struct e2b_request *request)
{
    return (struct operation_caller){
        .core = request->core,
        .tenant = request->tenant,
        .claim = &request->claim,
        .waits = true,
        .client_fd = http_client_fd(request->http),
    };
}

int e2b_query_number(const struct e2b_request *request, const char *name, uint64_t max, uint64_t *out,
                     struct error *err)
{
    const char *text = http_query(request->http, name);
    if (text && text_to_u64(text, max, out) < 0)
        return field_refuse(err, name, "must be an integer from 0 to %" PRIu64, max);
    return 0;
}

int e2b_reply(struct e2b_request *request, unsigned status, json_t *body, struct error *err)
{
    CLEANUP(json_decrefp) json_t *owned = body;
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (json_text_append(&text, owned) < 0)
        return error_no_memory(err);
    return http_reply(request->http, status, "application/json", text.data, text.size, err);
}

int e2b_reply_status(struct e2b_request *request, unsigned status, struct error *err)
{
    return http_reply(request->http, status, NULL, "", 0, err);
}
