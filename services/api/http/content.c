#include "services/api/http/content.h"

#include "lib/log.h"
#include "lib/text.h"

#include <inttypes.h>
#include <string.h>

#define HEADER_SIZE 80

static void free_download(void *context)
{
    struct download *download = context;
    download_freep(&download);
}

int content_open(struct http_exchange *http, const struct guest_ref *guest, struct file_name name,
                 struct download **out, struct error *err)
{
    int r = download_open(guest, name, out, err);
    if (r >= 0)
        http_defer(http, free_download, *out);
    return r;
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

int content_reply_part(struct http_exchange *http, unsigned status, struct download *download, struct byte_range range,
                       struct error *err)
{
    uint64_t size_bytes = download_select(download, range.offset, range.size_bytes);
    int r = http_reply_stream(http, status, "application/octet-stream",
                              size_bytes == DOWNLOAD_SIZE_UNKNOWN ? HTTP_SIZE_UNKNOWN : size_bytes, next_part, download,
                              err);
    if (r < 0)
        return r;
    return http_add_header(http, "X-Content-Type-Options", "nosniff", err);
}

static int reply_range(struct http_exchange *http, struct download *download, struct byte_range range,
                       struct error *err)
{
    int r = content_reply_part(http, 206, download, range, err);
    if (r < 0)
        return r;

    char text[HEADER_SIZE];
    text_format(text, sizeof(text), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.offset,
                range.offset + range.size_bytes - 1, download_size_bytes(download));
    return http_add_header(http, "Content-Range", text, err);
}

int content_add_size(struct http_exchange *http, const struct download *download, struct error *err)
{
    char text[HEADER_SIZE];
    text_format(text, sizeof(text), "bytes */%" PRIu64, download_size_bytes(download));
    return http_add_header(http, "Content-Range", text, err);
}

static int reply_whole_or_range(struct http_exchange *http, struct download *download, const char *etag,
                                struct error *err)
{
    const char *header = http_header(http, "Range");
    const char *condition = http_header(http, "If-Range");
    struct byte_range range = { .size_bytes = UINT64_MAX };

    if (header && (!condition || strcmp(condition, etag) == 0)) {
        int r = byte_range_parse(header, download_size_bytes(download), &range);
        if (r == 0)
            return reply_range(http, download, range, err);
        if (r == -ERANGE)
            return r;
    }
    return content_reply_part(http, 200, download, range, err);
}

int content_reply(struct http_exchange *http, struct download *download, struct error *err)
{
    if (download_size_bytes(download) == DOWNLOAD_SIZE_UNKNOWN)
        return content_reply_part(http, 200, download, (struct byte_range){ .size_bytes = UINT64_MAX }, err);

    char etag[HEADER_SIZE];
    text_format(etag, sizeof(etag), "\"%" PRIx64 "-%" PRIx64 "\"", (uint64_t)download_modified_at_ms(download),
                download_size_bytes(download));
    int r = reply_whole_or_range(http, download, etag, err);
    if (r >= 0)
        r = http_add_header(http, "ETag", etag, err);
    return r < 0 ? r : http_add_header(http, "Accept-Ranges", "bytes", err);
}
