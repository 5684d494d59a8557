/* Ownership and encoding of protobuf-c messages. */
#pragma once

#include "lib/error.h"
#include "proto/envelope.pb-c.h"

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* For any unpacked message: `CLEANUP(message_freep) Bus__Sandbox *sandbox = NULL;`. */
void message_freep(void *pointer);
void message_free(void *message);

/* Fills `out` with memory from malloc. Returns 0 or -ENOMEM. */
int message_pack(const ProtobufCMessage *message, ProtobufCBinaryData *out);

/* For what message_pack() filled: `CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };`. */
void packed_clear(ProtobufCBinaryData *packed);

/* A deep copy for message_free(), or NULL. */
void *message_copy(const ProtobufCMessage *message);

/* By their packed forms. False without memory. */
bool message_equal(const ProtobufCMessage *a, const ProtobufCMessage *b);

/* An error in its wire form. It points into itself and into the error: do not move it. */
struct failure_view {
    Bus__Failure failure;
    Bus__Pair pairs[ERROR_DETAILS_MAX];
    Bus__Pair *pointers[ERROR_DETAILS_MAX];
};

Bus__Failure *failure_view_init(struct failure_view *view, const struct error *err);

/* Returns a negative errno. */
int failure_to_error(const Bus__Failure *failure, struct error *err);
