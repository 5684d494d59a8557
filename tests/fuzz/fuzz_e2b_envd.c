/* The bytes on either side of E2B's daemon: a client's frames and gzip, and a guest's description of a file. */
#include "lib/cleanup.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/entry.h"
#include "services/api/http/gzip.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static void check_frames(struct reader in)
{
    for (int r = 0; r == 0;) {
        struct error err = { 0 };
        CLEANUP(json_decrefp) json_t *message = NULL;
        size_t left = in.left;
        r = connect_frame_read(&in, &message, &err);
        assert(r == 0 ? json_is_object(message) && in.left < left : in.left == left);
    }
}

static int gather(void *plain, struct span bytes, struct error *err)
{
    (void)err;
    return buffer_append(plain, bytes.data, bytes.size);
}

static int inflate_in_steps(struct reader in, size_t step, struct buffer *plain)
{
    struct error err = { 0 };
    CLEANUP(gunzip_freep) struct gunzip *gunzip = gunzip_new();
    for (struct span piece; in.left > 0 && reader_span(&in, in.left < step ? in.left : step, &piece);)
        if (gunzip_feed(gunzip, piece, gather, plain, &err) < 0)
            return -EINVAL;
    return gunzip_finish(gunzip, &err);
}

/* How the body is cut up makes no difference. */
static void check_gzip(struct reader in)
{
    CLEANUP(buffer_clear) struct buffer whole = { 0 };
    CLEANUP(buffer_clear) struct buffer pieces = { 0 };
    int r = inflate_in_steps(in, SIZE_MAX, &whole);
    if (inflate_in_steps(in, 3, &pieces) == 0)
        assert(r == 0 && whole.size == pieces.size &&
               (!whole.size || memcmp(whole.data, pieces.data, whole.size) == 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_frames(reader_of(data, size));
    check_gzip(reader_of(data, size));

    CLEANUP(message_freep) Guest__File *file = guest__file__unpack(NULL, size, data);
    CLEANUP(json_decrefp) json_t *entry = file ? envd_entry_to_json(file) : NULL;
    assert(!file || json_is_string(json_object_get(entry, "modifiedTime")));
    return 0;
}
