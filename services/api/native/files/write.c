/* The routes that give a file its content. */
#include "services/api/core/upload.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/files/files.h"
#include "services/api/native/files/path.h"

#include <string.h>

static int reply_written(struct request *request, uint64_t size_bytes, struct error *err)
{
    return request_reply(request, 200, json_pack("{so}", "bytes_written", value_u64(size_bytes)), err);
}

struct streamed_put {
    struct request *request;
    struct upload *upload;
};

static int put_take(void *context, struct span bytes, struct error *err)
{
    struct streamed_put *put = context;
    int r = upload_write(put->upload, bytes, err);
    /* What is staged may be what filled the disk, and the rest of the body may take long to pass. */
    if (r < 0)
        upload_freep(&put->upload);
    return r;
}

static int put_finish(void *context, struct error *err)
{
    struct streamed_put *put = context;
    int r = upload_commit(put->upload, put->request->claim.once, err);
    if (r < 0)
        return r;
    return reply_written(put->request, upload_size_bytes(put->upload), err);
}

static void put_end(void *context)
{
    struct streamed_put *put = context;
    upload_freep(&put->upload);
}

static int query_mode(const struct request *request, uint32_t *out, struct error *err)
{
    const char *text = http_query(request->http, "mode");
    if (!text)
        return 0;
    unsigned long mode = strtoul(text, NULL, 8);
    if (text[strspn(text, "01234567")] || mode == 0 || mode > 07777)
        return field_refuse(err, "mode", "must be an octal number from 1 to 7777");
    *out = (uint32_t)mode;
    return 0;
}

int handle_file_upload(struct request *request, struct error *err)
{
    static const struct http_receiver receiver = { .take = put_take, .finish = put_finish };

    struct streamed_put *put = arena_alloc(&request->arena, 1, sizeof(*put));
    if (!put)
        return error_no_memory(err);
    put->request = request;

    struct upload_options options = { .makes_parents = true };
    struct guest_ref guest;
    int r = path_from_query(request, &options.name, err);
    if (r >= 0)
        r = query_mode(request, &options.permissions, err);
    if (r >= 0)
        r = request_guest(request, &guest, err);
    if (r >= 0)
        r = upload_open(&guest, &options, &put->upload, err);
    if (r < 0)
        return r;

    http_defer(request->http, put_end, put);
    http_receive(request->http, &receiver, put);
    return 0;
}

/* One file of a JSON request. The data of all its files lies in one buffer, in order. */
struct write_entry {
    struct upload_options options;
    size_t size_bytes;
};

static int parse_entry(const json_t *body, const json_t *object, struct buffer *data, struct write_entry *out,
                       struct error *err)
{
    size_t size_before = data->size;
    int r = path_field(object, "path", &out->options.name.path, err);
    if (r >= 0)
        r = field_flag(object, "append", &out->options.appends, err);
    if (r >= 0)
        r = field_require(object, "data_base64", err);
    if (r >= 0)
        r = field_base64(object, "data_base64", FILES_WRITE_MAX_BYTES, data, err);
    if (r >= 0)
        r = field_flag(body, "parents", &out->options.makes_parents, err);
    if (r >= 0)
        r = path_user_field(body, &out->options.name.user, err);
    out->size_bytes = data->size - size_before;
    return r;
}

static int write_entry(const struct guest_ref *guest, const struct write_entry *entry, struct reader *data,
                       uint64_t once, struct error *err)
{
    struct span bytes = { 0 };
    reader_span(data, entry->size_bytes, &bytes);

    CLEANUP(upload_freep) struct upload *upload = NULL;
    int r = upload_open(guest, &entry->options, &upload, err);
    if (r >= 0)
        r = upload_write(upload, bytes, err);
    if (r < 0)
        return r;
    return upload_commit(upload, once, err);
}

int handle_file_write(struct request *request, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer data = { 0 };
    struct write_entry entry = { 0 };
    struct guest_ref guest;
    int r = parse_entry(request->body, request->body, &data, &entry, err);
    if (r >= 0)
        r = request_guest(request, &guest, err);
    if (r < 0)
        return r;

    struct reader content = reader_of(data.data, data.size);
    r = write_entry(&guest, &entry, &content, request->claim.once, err);
    if (r < 0)
        return r;
    return reply_written(request, data.size, err);
}

static int parse_batch(const json_t *body, const json_t *list, struct buffer *data, struct write_entry *entries,
                       struct error *err)
{
    size_t path_bytes = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_object(json_array_get(list, i)))
            return field_wrong_shape(err, "entries", "a list of objects");
        int r = parse_entry(body, json_array_get(list, i), data, &entries[i], err);
        if (r < 0)
            return error_wrap(err, r, "entry %zu", i);

        if (entries[i].options.appends && entries[i].options.makes_parents)
            return field_refuse(err, "parents", "does not go with append");
        path_bytes += strlen(entries[i].options.name.path);
        if (data->size + path_bytes > FILES_BATCH_MAX_BYTES)
            return field_refuse(err, "entries", "must have at most %zu bytes of data and paths", FILES_BATCH_MAX_BYTES);
    }
    return 0;
}

int handle_file_write_batch(struct request *request, struct error *err)
{
    json_t *list = NULL;
    int r = field_require(request->body, "entries", err);
    if (r >= 0)
        r = field_array(request->body, "entries", FILES_BATCH_MAX_ENTRIES, &list, err);
    if (r < 0)
        return r;

    size_t count = json_array_size(list);
    struct write_entry *entries = arena_alloc(&request->arena, count, sizeof(*entries));
    if (!entries)
        return error_no_memory(err);
    CLEANUP(buffer_clear) struct buffer data = { 0 };
    struct guest_ref guest;
    r = parse_batch(request->body, list, &data, entries, err);
    if (r >= 0)
        r = request_guest(request, &guest, err);
    if (r < 0)
        return r;

    struct reader content = reader_of(data.data, data.size);
    for (size_t i = 0; i < count; i++) {
        r = write_entry(&guest, &entries[i], &content, request->claim.once + i, err);
        if (r < 0)
            return error_wrap(err, r, "entry %zu, after those before it were written", i);
    }
    return request_reply(request, 200, json_pack("{so}", "files_written", value_u64(count)), err);
}
