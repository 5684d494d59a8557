/* The routes that reply with a file's content. */
#include "lib/log.h"
#include "lib/text.h"
#include "services/api/core/download.h"
#include "services/api/http/range.h"
#include "services/api/native/failure.h"
#include "services/api/native/field.h"
#include "services/api/native/files/files.h"
#include "services/api/native/files/path.h"

#include <inttypes.h>
#include <string.h>

#define HEADER_SIZE 80

static void free_download(void *context)
{
    struct download *download = context;
    download_freep(&download);
}

/* The download lasts as long as the exchange. */
static int open_download(struct request *request, const struct guest_ref *guest, struct file_name name,
                         struct download **out, struct error *err)
{
    int r = download_open(guest, name, out, err);
    if (r < 0)
        return r;
    http_defer(request->http, free_download, *out);
    return 0;
}

static int next_part(void *context, struct buffer *out)
{
    struct error err = { 0 };
    struct span part = { 0 };
    int r = download_read(context, &part, &err);
    if (r < 0) {
        log_info("a download was cut: %s", err.message);
        return r;
    }
    return buffer_append(out, part.data, part.size) < 0 ? -ENOMEM : r;
}

static int reply_content(struct request *request, unsigned status, struct download *download, struct byte_range range,
                         struct error *err)
{
    uint64_t size_bytes = download_select(download, range.offset, range.size_bytes);
    int r = http_reply_stream(request->http, status, "application/octet-stream",
                              size_bytes == DOWNLOAD_SIZE_UNKNOWN ? HTTP_SIZE_UNKNOWN : size_bytes, next_part, download,
                              err);
    if (r < 0)
        return r;
    return http_add_header(request->http, "X-Content-Type-Options", "nosniff", err);
}

int handle_file_read(struct request *request, struct error *err)
{
    struct file_name name;
    struct byte_range range = { 0 };
    struct guest_ref guest;
    struct download *download = NULL;

    int r = path_from_body(request, "path", &name, err);
    if (r >= 0)
        r = field_number(request->body, "offset", 0, INT64_MAX, &range.offset, err);
    if (r >= 0)
        r = field_require(request->body, "length", err);
    if (r >= 0)
        r = field_number(request->body, "length", 1, FILES_READ_MAX_BYTES, &range.size_bytes, err);
    if (r >= 0)
        r = request_guest(request, &guest, err);
    if (r >= 0)
        r = open_download(request, &guest, name, &download, err);
    if (r < 0)
        return r;
    return reply_content(request, 200, download, range, err);
}

static int reply_range(struct request *request, struct download *download, struct byte_range range, struct error *err)
{
    int r = reply_content(request, 206, download, range, err);
    if (r < 0)
        return r;

    char text[HEADER_SIZE];
    text_format(text, sizeof(text), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.offset,
                range.offset + range.size_bytes - 1, download_size_bytes(download));
    return http_add_header(request->http, "Content-Range", text, err);
}

/* A client that resumes a finished download learns from Content-Range that it has everything. */
static int refuse_range(struct request *request, uint64_t file_bytes, struct error *err)
{
    struct error refusal = { 0 };
    field_refuse(&refusal, "Range", "lies outside the file's %" PRIu64 " bytes", file_bytes);
    int r = request_reply(request, 416, failure_to_control_json(&refusal, request->id), err);
    if (r < 0)
        return r;

    char text[HEADER_SIZE];
    text_format(text, sizeof(text), "bytes */%" PRIu64, file_bytes);
    return http_add_header(request->http, "Content-Range", text, err);
}

static int reply_whole_or_range(struct request *request, struct download *download, const char *etag, struct error *err)
{
    const char *header = http_header(request->http, "Range");
    const char *condition = http_header(request->http, "If-Range");
    uint64_t file_bytes = download_size_bytes(download);
    struct byte_range range = { .size_bytes = UINT64_MAX };

    if (header && (!condition || strcmp(condition, etag) == 0)) {
        int r = byte_range_parse(header, file_bytes, &range);
        if (r == 0)
            return reply_range(request, download, range, err);
        if (r == -ERANGE)
            return refuse_range(request, file_bytes, err);
    }
    return reply_content(request, 200, download, range, err);
}

int files_reply_download(struct request *request, const struct guest_ref *guest, struct file_name name,
                         struct error *err)
{
    struct download *download = NULL;
    int r = open_download(request, guest, name, &download, err);
    if (r < 0)
        return r;
    if (download_size_bytes(download) == DOWNLOAD_SIZE_UNKNOWN)
        return reply_content(request, 200, download, (struct byte_range){ .size_bytes = UINT64_MAX }, err);

    char etag[HEADER_SIZE];
    text_format(etag, sizeof(etag), "\"%" PRIx64 "-%" PRIx64 "\"", (uint64_t)download_modified_at_ms(download),
                download_size_bytes(download));
    r = reply_whole_or_range(request, download, etag, err);
    if (r >= 0)
        r = http_add_header(request->http, "ETag", etag, err);
    if (r < 0)
        return r;
    return http_add_header(request->http, "Accept-Ranges", "bytes", err);
}

int handle_file_download(struct request *request, struct error *err)
{
    struct file_name name;
    struct guest_ref guest;
    int r = path_from_query(request, &name, err);
    if (r >= 0)
        r = request_guest(request, &guest, err);
    return r < 0 ? r : files_reply_download(request, &guest, name, err);
}
