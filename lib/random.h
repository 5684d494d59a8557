/* The kernel's generator. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void random_fill(void *out, size_t size);

/* Never 0, which protocols use for "none". */
uint64_t random_u64(void);
