#include "services/vmm-worker/blob/s3_reply.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>
#include <time.h>

#define KEY_SIZE 1025

static bool skip_past(struct reader *reader, const char *text, struct span *before)
{
    const uint8_t *found = reader->left ? memmem(reader->next, reader->left, text, strlen(text)) : NULL;
    return found && reader_span(reader, (size_t)(found - reader->next), before) && reader_skip(reader, strlen(text));
}

static bool next_element(struct reader *reader, const char *name, struct span *content)
{
    char opening[32], closing[32];
    text_format(opening, sizeof opening, "<%s>", name);
    text_format(closing, sizeof closing, "</%s>", name);
    return skip_past(reader, opening, content) && skip_past(reader, closing, content);
}

/* Entities stay as they are: no name of ours has a character that needs one. */
static bool element_text(struct span parent, const char *name, char *out, size_t size)
{
    struct reader reader = reader_of(parent.data, parent.size);
    struct span text;
    out[0] = '\0';
    if (!next_element(&reader, name, &text) || text.size >= size)
        return false;
    *(char *)mempcpy(out, text.data, text.size) = '\0';
    return true;
}

static bool read_time(struct span object, uint64_t *out)
{
    char text[40];
    struct tm utc = { 0 };
    if (!element_text(object, "LastModified", text, sizeof text) || !strptime(text, "%Y-%m-%dT%H:%M:%S", &utc))
        return false;
    time_t seconds = timegm(&utc);
    *out = seconds > 0 ? (uint64_t)seconds * 1000 : 0;
    return true;
}

static int refuse_listing(struct error *err)
{
    return error_refuse(err, ERROR_UNAVAILABLE, "the blob store has sent a malformed listing");
}

int s3_read_listing(struct span body, object_visit_fn *visit, void *context, char token[S3_TOKEN_SIZE],
                    struct error *err)
{
    struct reader reader = reader_of(body.data, body.size);
    char is_truncated[8];
    if (!skip_past(&reader, "</ListBucketResult>", &body) ||
        !element_text(body, "IsTruncated", is_truncated, sizeof is_truncated))
        return refuse_listing(err);
    token[0] = '\0';
    if (strcmp(is_truncated, "false") != 0 &&
        (!element_text(body, "NextContinuationToken", token, S3_TOKEN_SIZE) || !token[0]))
        return refuse_listing(err);

    reader = reader_of(body.data, body.size);
    for (struct span object; next_element(&reader, "Contents", &object);) {
        char key[KEY_SIZE];
        struct object_entry entry = { key };
        if (!element_text(object, "Key", key, sizeof key) || !read_time(object, &entry.modified_at_ms))
            return refuse_listing(err);
        int r = visit(context, &entry, err);
        if (r < 0)
            return r;
    }
    return 0;
}

void s3_read_error_code(struct span body, char out[S3_CODE_SIZE])
{
    element_text(body, "Code", out, S3_CODE_SIZE);
}
