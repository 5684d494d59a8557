/* Runs a fuzzer once on each file named, so that the seeds can be replayed without libFuzzer. */
#include "tests/fuzz/fuzzer.h"

#include "lib/cleanup.h"
#include "lib/fs.h"

#include <string.h>

#define SEED_MAX_BYTES (16 << 20)

static int replay(const char *path)
{
    CLEANUP(freep) char *text = NULL;
    size_t size;
    int r = fs_read(path, SEED_MAX_BYTES, &text, &size);
    if (r < 0)
        return r;

    /* A copy of the exact size, or the terminator would hide a read past the end. */
    CLEANUP(freep) uint8_t *input = malloc(size);
    if (!input)
        return -ENOMEM;
    memcpy(input, text, size);
    LLVMFuzzerTestOneInput(input, size);
    return 0;
}

int main(int argc, char **argv)
{
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);

    for (int i = 1; i < argc; i++) {
        int r = replay(argv[i]);
        if (r < 0) {
            (void)fprintf(stderr, "cannot replay %s: %s\n", argv[i], strerror(-r));
            return EXIT_FAILURE;
        }
    }
    printf("%s: %d seeds passed\n", program_invocation_short_name, argc - 1);
    return EXIT_SUCCESS;
}
