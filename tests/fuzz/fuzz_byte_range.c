/* A range that is accepted lies within the file. */
#include "lib/cleanup.h"
#include "services/api/http/range.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint64_t file_sizes[] = { 0, 1, 1000, INT64_MAX };

    CLEANUP(freep) char *header = strndup((const char *)data, size);
    for (size_t i = 0; i < ARRAY_SIZE(file_sizes); i++) {
        struct byte_range range;
        if (byte_range_parse(header, file_sizes[i], &range) == 0)
            assert(range.size_bytes > 0 && range.offset < file_sizes[i] &&
                   range.size_bytes <= file_sizes[i] - range.offset);
    }
    return 0;
}
