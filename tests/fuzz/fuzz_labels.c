/* A host's labels, and the bus's URLs: the two lists by commas. */
#include "lib/bus_access.h"
#include "lib/cleanup.h"
#include "lib/labels.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *text = strndup(size > 0 ? (const char *)data : "", size);
    if (!text)
        return 0;
    struct error err = { 0 };
    (void)bus_servers_parse(text, &(struct bus_servers){ 0 }, &err);

    struct labels labels = { 0 };
    struct labels again;
    (void)labels_parse(text, &labels, &err);
    for (size_t i = 0; i < labels.count; i++)
        assert(labels_parse(labels.texts[i], &again, &err) == 0 && strcmp(again.texts[0], labels.texts[i]) == 0);
    return 0;
}
