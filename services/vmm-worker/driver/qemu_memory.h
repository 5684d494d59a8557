/* Saving the pages that a guest has changed, straight from QEMU's address space. QEMU itself can only save them all. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"

#include <stdint.h>
#include <sys/types.h>

struct guest_memory {
    pid_t pid;
    uint64_t address; /* Of a private mapping in that process, which must not be writing to it. */
    uint64_t size_bytes;
};

/* Writes those of the mapping's own pages that differ from the file's. The file holds what was mapped, or an earlier
 * save; for anonymous memory it may be missing. `basis_path` is the file that it was cloned from, or itself. */
int guest_memory_save(struct guest_memory memory, const char *path, const char *basis_path, struct deadline deadline,
                      struct error *err);
