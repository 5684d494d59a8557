#include "lib/message.h"

#include "lib/cleanup.h"

#include <string.h>

void message_free(void *message)
{
    if (message)
        protobuf_c_message_free_unpacked(message, NULL);
}

void message_freep(void *pointer)
{
    message_free(*(void **)pointer);
}

int message_pack(const ProtobufCMessage *message, ProtobufCBinaryData *out)
{
    uint8_t *data = malloc(protobuf_c_message_get_packed_size(message) + 1);
    if (!data)
        return -ENOMEM;
    *out = (ProtobufCBinaryData){ .len = protobuf_c_message_pack(message, data), .data = data };
    return 0;
}

void packed_clear(ProtobufCBinaryData *packed)
{
    free(TAKE(packed->data));
    packed->len = 0;
}

void *message_copy(const ProtobufCMessage *message)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(message, &packed) < 0)
        return NULL;
    return protobuf_c_message_unpack(message->descriptor, NULL, packed.len, packed.data);
}

Bus__Failure *failure_view_init(struct failure_view *view, const struct error *err)
{
    for (size_t i = 0; i < err->detail_count; i++) {
        bus__pair__init(&view->pairs[i]);
        view->pairs[i].key = err->details[i].key;
        view->pairs[i].value = err->details[i].value;
        view->pointers[i] = &view->pairs[i];
    }
    bus__failure__init(&view->failure);
    view->failure.kind = err->kind;
    view->failure.message = err->message;
    view->failure.n_details = err->detail_count;
    view->failure.details = view->pointers;
    return &view->failure;
}

int failure_to_error(const Bus__Failure *failure, struct error *err)
{
    /* A newer peer may know kinds that we don't. */
    enum error_kind kind = failure->kind < ERROR_KIND_COUNT ? failure->kind : ERROR_INTERNAL;
    int r = error_refuse(err, kind, "%s", failure->message);
    for (size_t i = 0; i < failure->n_details; i++)
        error_add_detail(err, failure->details[i]->key, failure->details[i]->value);
    return r;
}

bool message_equal(const ProtobufCMessage *a, const ProtobufCMessage *b)
{
    CLEANUP(packed_clear) ProtobufCBinaryData left = { 0 };
    CLEANUP(packed_clear) ProtobufCBinaryData right = { 0 };
    return message_pack(a, &left) == 0 && message_pack(b, &right) == 0 && left.len == right.len &&
           memcmp(left.data, right.data, left.len) == 0;
}
