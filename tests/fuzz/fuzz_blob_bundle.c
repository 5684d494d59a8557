/* The input is given its right digest, so that it reaches the parser and the envelope. Nothing passes for sealed. */
#include "lib/cleanup.h"
#include "services/vmm-worker/blob/internal.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_clear) struct buffer bytes = { 0 };
    CLEANUP(buffer_clear) struct buffer note = { 0 };
    struct hash check;
    struct sealer sealer;
    struct contents contents;
    struct error err = { 0 };
    assert(sealer_hash(&sealer_none, (struct span){ (const uint8_t *)"a", 2 }, (struct span){ data, size }, &check) ==
           0);
    assert(buffer_append(&bytes, data, size) == 0 && buffer_append(&bytes, &check, sizeof check) == 0);
    assert(sealer_init(&sealer, &(struct data_key){ true }) == 0);
    assert(contents_decode("a", span_of(&bytes), &sealer, &contents, &note, &err) < 0);
    if (contents_decode("a", span_of(&bytes), &sealer_none, &contents, &note, &err) == 0)
        for (size_t i = 0; i < contents.count; i++)
            assert(!strchr(contents.volumes[i].name.text, '/') && contents.volumes[i].name.text[0] != '.');
    return 0;
}
