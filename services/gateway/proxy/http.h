/* HTTP/1 messages, through http-parser. What is read is written out afresh, so the other side never sees framing
 * that we did not choose, and whatever could be read in two ways is refused. No I/O. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/reader.h"

#include <http_parser.h>

#define HEAD_MAX_BYTES ((size_t)64 * 1024)
#define HEAD_FIELDS_MAX 256

enum framing { FRAMING_NONE, FRAMING_LENGTH, FRAMING_CHUNKS, FRAMING_UNTIL_CLOSE };

struct field {
    const char *name;
    char *value;
    bool is_ours; /* We set the value, which is then from malloc. */
};

/* Declare as { 0 }. */
struct message {
    http_parser parser;
    struct buffer text; /* Backs the strings. */
    struct buffer fields_memory;
    struct field *fields;
    size_t field_count;
    char *start; /* A request's target, or a response's reason. */
    enum framing framing;
    uint64_t length;
    bool keeps_alive;
    bool is_whole; /* The body has been read to its end. */
};

enum expectation { EXPECT_REQUEST, EXPECT_RESPONSE, EXPECT_BODILESS_RESPONSE };

/* 1 when a head has been taken from `in`, 0 while more is needed. */
int message_read_head(struct message *message, enum expectation expected, struct buffer *in, struct error *err);

/* Moves what it can of the body, without its framing, from at most `max_bytes` of `in` to `body`. */
int message_read_body(struct message *message, struct buffer *in, size_t max_bytes, bool has_ended, struct buffer *body,
                      struct error *err);

void message_clear(struct message *message);

const char *message_method(const struct message *message);

/* The first field of that name, or NULL. */
struct field *message_field(const struct message *message, const char *name);
size_t message_count(const struct message *message, const char *name);
void message_remove(struct message *message, const char *name);

/* These return 0 or -ENOMEM, and copy their arguments. Setting replaces every field of the name. */
int field_replace(struct field *field, const char *value);
int message_set(struct message *message, const char *name, const char *value);
int message_write_head(const struct message *message, struct buffer *out);
int message_write_body(const struct message *message, struct span bytes, bool is_last, struct buffer *out);
