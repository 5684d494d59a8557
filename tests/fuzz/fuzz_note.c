/* An accepted note is the sandbox's own and names no path. The input is tried as a note, and as what one holds. */
#include "lib/cleanup.h"
#include "lib/message.h"
#include "services/vmm-worker/move/note.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static void try_note(struct span note)
{
    CLEANUP(message_freep) Bus__Dossier *dossier = NULL;
    struct error err = { 0 };
    if (note_read(note, "sbx_1", &dossier, &err) < 0) {
        assert(err.kind == ERROR_PRECONDITION);
        return;
    }
    const Bus__StoredFacts *facts = dossier->facts;
    const char *volumes[] = { facts->disk, facts->image, facts->kernel, facts->uploaded_disk, facts->uploaded_image };
    for (size_t i = 0; i < ARRAY_SIZE(volumes); i++)
        assert(!strpbrk(volumes[i], "./"));
    assert(strcmp(dossier->sandbox_id, "sbx_1") == 0 && dossier->network->network->policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_note((struct span){ data, size });
    CLEANUP(message_freep) Bus__Dossier *dossier = bus__dossier__unpack(NULL, size, data);
    CLEANUP(buffer_clear) struct buffer note = { 0 };
    if (dossier && note_write(dossier, &note, &(struct error){ 0 }) == 0)
        try_note((struct span){ note.data, note.size });
    return 0;
}
