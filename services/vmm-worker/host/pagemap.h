/* What /proc says of another process's memory. See the kernel's Documentation/admin-guide/mm/pagemap.rst. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define PAGE_BYTES ((size_t)4096)

#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61)

/* Opens /proc/PID/NAME for reading, as open() does. */
int proc_open(pid_t pid, const char *name);

/* Fails unless it gets all the bytes. */
int proc_read(int fd, uint64_t offset, void *out, size_t size);

/* The entries of `count` pages. */
int pagemap_read(int pagemap, uint64_t address, uint64_t *entries, size_t count);
