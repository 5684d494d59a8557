#include "services/api/native/sessions/frame.h"

#include "lib/text.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field.h"

#define SIGNAL_MAX 64

static const char *const type_words[] = {
    [CLIENT_ATTACH] = "attach",       [CLIENT_INPUT] = "input",
    [CLIENT_SIGNAL] = "signal",       [CLIENT_CLOSE_STDIN] = "close_stdin",
    [CLIENT_HEARTBEAT] = "heartbeat", [CLIENT_RESIZE] = "resize",
    [CLIENT_CLOSE] = "close",         NULL,
};

static int required_number(const json_t *object, const char *name, uint32_t max, uint32_t *out, struct error *err)
{
    int r = field_require(object, name, err);
    return r < 0 ? r : field_u32(object, name, 1, max, out, err);
}

static int parse_token(const json_t *object, struct client_frame *frame, struct error *err)
{
    const char *token = "";
    int r = field_require(object, "token", err);
    if (r >= 0)
        r = field_text(object, "token", CLIENT_FRAME_MAX_BYTES, &token, err);
    /* One that is cut is still too long to be valid. */
    text_copy(frame->token, sizeof(frame->token), token);
    return r;
}

static int parse_fields(const json_t *object, struct client_frame *frame, struct error *err)
{
    int r = 0;
    switch (frame->type) {
    case CLIENT_ATTACH:
        return parse_token(object, frame, err);
    case CLIENT_INPUT:
        r = field_require(object, "data_base64", err);
        return r < 0 ? r : field_base64(object, "data_base64", CLIENT_FRAME_MAX_BYTES, &frame->data, err);
    case CLIENT_SIGNAL:
        return required_number(object, "signal", SIGNAL_MAX, &frame->signal, err);
    case CLIENT_RESIZE:
        r = required_number(object, "cols", UINT16_MAX, &frame->cols, err);
        return r < 0 ? r : required_number(object, "rows", UINT16_MAX, &frame->rows, err);
    default:
        return 0;
    }
}

int client_frame_parse(struct span text, struct client_frame *frame, struct error *err)
{
    json_auto_t *object = NULL;
    unsigned type = 0;
    int r = json_text_parse(text, &object, err);
    if (r >= 0)
        r = field_require(object, "type", err);
    if (r >= 0)
        r = field_choice(object, "type", type_words, &type, err);
    if (r < 0)
        return r;
    frame->type = type;

    r = field_number(object, "seq", 0, INT64_MAX, &frame->seq, err);
    return r < 0 ? r : parse_fields(object, frame, err);
}

void client_frame_clear(struct client_frame *frame)
{
    buffer_clear(&frame->data);
}
