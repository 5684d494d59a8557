/* Nothing that a guest prints reaches a message as a control character. */
#include "lib/cleanup.h"
#include "services/vmm-worker/machine/ending.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *console = strndup(size > 0 ? (const char *)data : "", size);
    for (int exit_code = -1; console && exit_code <= 1; exit_code++) {
        struct error cause = { 0 };
        ending_explain(&(struct ending){ .exit_code = exit_code, .console = console }, &cause);
        for (const char *next = cause.message; *next; next++)
            assert((unsigned char)*next >= ' ');
    }
    return 0;
}
