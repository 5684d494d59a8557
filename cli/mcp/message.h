/* JSON-RPC 2.0, one message to a line. It does no I/O. */
#pragma once

#include "lib/reader.h"

#include <jansson.h>

#define MESSAGE_MAX_BYTES ((size_t)16 * 1024 * 1024)

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* Declare as `CLEANUP(message_clear) struct message message = { 0 };`. The rest points into `whole`. */
struct message {
    json_t *whole;
    json_t *id;         /* A string or an integer; NULL in a notification. */
    const char *method; /* NULL in a response. */
    json_t *params;     /* An object, or NULL. */
};

/* Returns false, and gives the reply, if the line is no message. */
bool message_parse(struct span line, struct message *out, json_t **refusal);
void message_clear(struct message *message);

/* A reply that is an error. `id` may be NULL. */
json_t *message_error(json_t *id, enum rpc_code code, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* The text of a string that holds no NUL; otherwise NULL. */
const char *message_text(const json_t *value);
