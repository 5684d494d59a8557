#include "services/api/http/gzip.h"

#include "lib/cleanup.h"

#define ZLIB_CONST
#include <zlib.h>

/* The largest window, and gzip's header in place of zlib's. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct gunzip {
    z_stream stream;
    bool is_at_end; /* Of a member. Another may follow. */
    uint8_t plain[64 * 1024];
};

struct gunzip *gunzip_new(void)
{
    CLEANUP(freep) struct gunzip *gunzip = calloc(1, sizeof(*gunzip));
    return gunzip && inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) == Z_OK ? TAKE(gunzip) : NULL;
}

void gunzip_freep(struct gunzip **gunzip)
{
    if (*gunzip)
        (void)inflateEnd(&(*gunzip)->stream);
    free(TAKE(*gunzip));
}

int gunzip_feed(struct gunzip *gunzip, struct span bytes, gunzip_take_fn *take, void *context, struct error *err)
{
    z_stream *stream = &gunzip->stream;
    stream->next_in = bytes.data;
    stream->avail_in = (uInt)bytes.size;
    for (bool may_hold_more = false; stream->avail_in > 0 || may_hold_more;) {
        if (gunzip->is_at_end)
            (void)inflateReset(stream);
        stream->next_out = gunzip->plain;
        stream->avail_out = sizeof(gunzip->plain);
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return error_refuse(err, ERROR_INVALID, "the body is not valid gzip: %s",
                                stream->msg ? stream->msg : zError(result));
        gunzip->is_at_end = result == Z_STREAM_END;
        may_hold_more = stream->avail_out == 0 && !gunzip->is_at_end;

        size_t size = sizeof(gunzip->plain) - stream->avail_out;
        int r = size > 0 ? take(context, (struct span){ gunzip->plain, size }, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

int gunzip_finish(const struct gunzip *gunzip, struct error *err)
{
    return gunzip->is_at_end ? 0 : error_refuse(err, ERROR_INVALID, "the body's gzip ends too soon");
}
