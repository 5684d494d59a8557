/* What a fuzzer defines, for libFuzzer and for replay.c. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Optional: runs once, before any input. */
int LLVMFuzzerInitialize(int *argc, char ***argv) __attribute__((weak));
