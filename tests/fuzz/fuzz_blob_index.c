/* An index that is accepted gives a layout whose runs lie within their files and chunks, and survives a round trip. */
#include "lib/cleanup.h"
#include "services/vmm-worker/blob/index.h"
#include "services/vmm-worker/blob/internal.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct layout nothing;
    CLEANUP(layout_clear) struct layout change = { 0 };
    CLEANUP(layout_clear) struct layout layout = { 0 };
    struct hash parent;
    /* The same bytes as an object's name. */
    CLEANUP(freep) char *name = strndup((const char *)data, size);
    assert(!hash_parse_end(name, &parent) || strlen(name) >= 2 * sizeof(parent.bytes));

    if (index_decode((struct span){ data, size }, &change, &parent) < 0 || layout_apply(&nothing, &change, &layout) < 0)
        return 0;
    for (size_t i = 0; i < layout.file_count; i++) {
        for (size_t j = 0; j < file_run_count(&layout.files[i]); j++) {
            struct run run = file_runs(&layout.files[i])[j];
            assert(run.page + run.count <= pages_in(layout.files[i].facts.size_bytes));
            assert(run.chunk_page + run.count <= layout_chunks(&layout)[run.chunk].page_count);
        }
    }
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    CLEANUP(layout_clear) struct layout again = { 0 };
    CLEANUP(layout_clear) struct layout applied = { 0 };
    CLEANUP(layout_clear) struct layout difference = { 0 };
    assert(index_encode(&change, NULL, &packed) == 0);
    assert(index_decode((struct span){ packed.data, packed.len }, &again, &parent) == 0);
    assert(layout_apply(&layout, &again, &applied) == 0 && layout_subtract(&layout, &applied, &difference) == 0);
    assert(layout_page_count(&difference) == 0);
    return 0;
}
