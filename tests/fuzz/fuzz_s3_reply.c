/* A listing that is accepted is a whole one, and what comes out of any reply is terminated. */
#include "services/vmm-worker/blob/s3_reply.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static int visit(void *context, const struct object_entry *entry, struct error *err)
{
    (void)err;
    assert(strlen(entry->name) < *(size_t *)context);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char end[] = "</ListBucketResult>";
    char token[S3_TOKEN_SIZE], code[S3_CODE_SIZE];
    struct error err = { 0 };
    if (s3_read_listing((struct span){ data, size }, visit, &size, token, &err) == 0)
        assert(memmem(data, size, end, strlen(end)) && strlen(token) < sizeof token);
    s3_read_error_code((struct span){ data, size }, code);
    assert(strlen(code) < sizeof code);
    return 0;
}
