#include "services/api/native/sessions/answer.h"

#include "services/api/http/json_text.h"
#include "services/api/json/value.h"
#include "services/api/native/failure.h"

int answer_event(struct websocket *socket, json_t *event)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    int r = json_text_append(&text, event);
    json_decref(event);
    return r < 0 ? r : websocket_send_text(socket, (struct span){ text.data, text.size });
}

int answer_accepted(struct websocket *socket, const char *type, uint64_t seq)
{
    return answer_event(socket, json_pack("{ss so}", "type", type, "seq", value_u64(seq)));
}

int answer_error(struct websocket *socket, const char *code, const struct error *err)
{
    json_auto_t *event = json_pack("{ss ss}", "type", "error", "code", code);
    json_auto_t *failure = failure_to_data_json(err);
    if (json_object_update_missing(event, failure) < 0)
        return -ENOMEM;
    return answer_event(socket, TAKE(event));
}

int answer_refusal(struct websocket *socket, const char *code, enum error_kind kind, const char *message)
{
    struct error err = { 0 };
    error_format(&err, kind, 0, "%s", message);
    return answer_error(socket, code, &err);
}
