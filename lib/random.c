#include "lib/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

void random_fill(void *out, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((uint8_t *)out + filled, size - filled, 0);
        /* Only a signal can interrupt it, and nothing safe can be done without randomness. */
        if (got < 0 && errno != EINTR)
            abort();
        filled += got > 0 ? (size_t)got : 0;
    }
}

uint64_t random_u64(void)
{
    uint64_t value = 0;
    while (value == 0)
        random_fill(&value, sizeof(value));
    return value;
}
