#include "guest/stream/table.h"

#include "lib/text.h"

#include <search.h>
#include <string.h>

#define STREAMS_MAX 4096

static void *tree;
static size_t stream_count;
static stream_loader *load_stream;

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

void stream_table_init(stream_loader *load)
{
    load_stream = load;
}

static int insert(struct stream *stream, const char *id, struct error *err)
{
    if (!name_is_valid(id))
        return error_set(err, -EINVAL, "the stream's ID is malformed");
    if (stream_count == STREAMS_MAX)
        return error_set(err, -EAGAIN, "the sandbox already has %d commands, tunnels and watches", STREAMS_MAX);
    (void)text_copy(stream->id, sizeof(stream->id), id);
    if (!tsearch(stream, &tree, compare_ids))
        return error_no_memory(err);
    stream_count++;
    return 0;
}

int stream_table_add(struct stream *stream, const char *id, struct error *err)
{
    int r = insert(stream, id, err);
    if (r < 0)
        stream->kind->free(stream);
    return r;
}

void stream_table_drop(struct stream *stream)
{
    tdelete(stream, &tree, compare_ids);
    stream_count--;
    lapse_cancel(&stream->unused);
    stream->kind->free(stream);
}

struct stream_list {
    struct stream *streams[STREAMS_MAX];
    size_t count;
};

static void list_if_closable(const void *node, VISIT visit, void *context)
{
    struct stream_list *list = context;
    struct stream *stream = *(struct stream *const *)node;
    if ((visit == postorder || visit == leaf) && stream->kind->can_be_closed)
        list->streams[list->count++] = stream;
}

void stream_table_close_all(void)
{
    static struct stream_list closable;
    twalk_r(tree, list_if_closable, &closable);
    while (closable.count > 0)
        stream_table_drop(closable.streams[--closable.count]);
}

static void on_unused(struct lapse *lapse)
{
    stream_table_drop(OWNER_OF(lapse, struct stream, unused));
}

void stream_table_expire(struct stream *stream, uint64_t unused_max_ms)
{
    stream->unused_max_ms = unused_max_ms;
    stream->unused.expired = on_unused;
    lapse_renew(&stream->unused, unused_max_ms);
}

struct stream *stream_table_peek(const char *id)
{
    struct stream **found = tfind(id, &tree, compare_ids);
    return found ? *found : NULL;
}

int stream_table_find(const char *id, struct stream **out, struct error *err)
{
    struct stream *stream = stream_table_peek(id);
    if (!stream && name_is_valid(id))
        stream = load_stream(id);
    if (!stream)
        return error_set(err, -EBADF, "the sandbox has no process or stream %s", id);
    *out = stream;
    return 0;
}

int stream_expect_kind(const struct stream *stream, const struct stream_kind *kind, struct error *err)
{
    return stream->kind == kind ? 0 : error_set(err, -EINVAL, "%s is not a %s", stream->id, kind->name);
}

static int use_stream(const char *id, const struct call *call, struct stream **out, struct error *err)
{
    int r = stream_table_find(id, out, err);
    if (r >= 0 && (*out)->unused_max_ms)
        lapse_renew(&(*out)->unused, (*out)->unused_max_ms + call->request->wait_ms);
    return r;
}

int serve_read(struct call *call, struct error *err)
{
    struct stream *stream = NULL;
    int r = use_stream(call->request->read->stream, call, &stream, err);
    if (r < 0)
        return r;
    return stream->kind->read ? stream->kind->read(stream, call, err) : feed_read(stream->feed, call, err);
}

int serve_write(struct call *call, struct error *err)
{
    struct stream *stream = NULL;
    int r = use_stream(call->request->write->stream, call, &stream, err);
    if (r < 0)
        return r;
    if (!stream->intake)
        return error_set(err, -EINVAL, "a %s takes no input", stream->kind->name);
    return intake_write(stream->intake, call, err);
}

int serve_hold(struct call *call, struct error *err)
{
    struct stream *stream = NULL;
    int r = use_stream(call->request->hold->stream, call, &stream, err);
    if (r < 0)
        return r;
    if (stream->feed)
        feed_hold(stream->feed, call->request->hold);
    call_finish(call, 0, NULL);
    return 0;
}

int serve_close(struct call *call, struct error *err)
{
    struct stream *stream = stream_table_peek(call->request->close->stream);
    if (stream && !stream->kind->can_be_closed)
        return error_set(err, -EINVAL, "a %s cannot be closed", stream->kind->name);
    if (stream)
        stream_table_drop(stream);
    call_finish(call, 0, NULL);
    return 0;
}
