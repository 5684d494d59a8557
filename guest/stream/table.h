/* The streams by their IDs, and the calls that every kind of stream takes. */
#pragma once

#include "guest/stream/feed.h"
#include "guest/stream/intake.h"
#include "lib/id.h"

/* How long a tunnel or a watch outlives the last call that named it. */
#define STREAM_ABANDONED_MS (5 * 60 * 1000)

struct stream;

struct stream_kind {
    const char *name;
    /* As a call_handler. NULL reads the stream's feed. */
    int (*read)(struct stream *stream, struct call *call, struct error *err);
    /* Called with the stream out of the table. */
    void (*free)(struct stream *stream);
    bool can_be_closed;
};

/* A part of a process, a tunnel or a watch. */
struct stream {
    char id[NAME_SIZE]; /* First: the table compares entries as strings. */
    const struct stream_kind *kind;
    struct feed *feed;     /* Or NULL. */
    struct intake *intake; /* Or NULL. */
    uint64_t unused_max_ms;
    struct lapse unused;
};

/* Brings a stream back from the disk into the table, or returns NULL. */
typedef struct stream *stream_loader(const char *id);
void stream_table_init(stream_loader *load);

/* The caller has set `kind`, `feed` and `intake`. The ID is not in the table. A failure frees the stream. */
int stream_table_add(struct stream *stream, const char *id, struct error *err);

/* Removes the stream and frees it. */
void stream_table_drop(struct stream *stream);

/* Drops every stream that can be closed. */
void stream_table_close_all(void);

/* From now on the stream is dropped once nobody has read or written it for that long. */
void stream_table_expire(struct stream *stream, uint64_t unused_max_ms);

/* Looks in memory alone. NULL if it is not there. */
struct stream *stream_table_peek(const char *id);

/* Looks on the disk too. */
int stream_table_find(const char *id, struct stream **out, struct error *err);

/* -EINVAL unless the stream is of that kind. */
int stream_expect_kind(const struct stream *stream, const struct stream_kind *kind, struct error *err);

call_handler serve_read, serve_write, serve_hold, serve_close;
