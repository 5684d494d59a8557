/* The large files in volumes. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Copies a file into a directory, holes and all, readable by anyone who can reach it. A file that a guest will
 * write is overwritten in place wherever no snapshot shares it, which keeps it in few extents. */
int file_import(const char *source, const char *directory, const char *name, bool will_be_written, struct error *err);

/* Makes an empty one like that, as openat() does: a descriptor, or -1 with errno. */
int file_create(int directory, const char *name, bool will_be_written);

/* Writes it all. Returns 0 or a negative errno. */
int file_write_at(int fd, const uint8_t *bytes, size_t size, uint64_t offset);

/* Makes a disk that large. One that is larger already is refused. */
int disk_grow(const char *path, unsigned size_mib, struct error *err);

/* Replaces a small file, readable by anyone, neither atomically nor durably. Returns 0 or a negative errno. */
int file_write(const char *path, const void *bytes, size_t size);

/* Marks a file that is never to be written again. Hashing gigabytes at each use would cost too much; the mark shows
 * any write or truncation since, and btrfs has checksums for what happens beneath it. */
int file_seal(const char *path, bool is_durable, struct error *err);

/* ERROR_PRECONDITION, naming the file and the damage. */
int file_check_seal(const char *path, struct error *err);

/* The btrfs transaction in which a volume was made. Its files' earlier writes are in that one or before. */
int directory_birth(const char *path, uint64_t *transaction, struct error *err);

/* How much of a file, leaving out its first `skip_bytes`, has been written since that transaction, and flushed. The
 * cost follows the result. An overwrite in place is not seen, so the transaction must be one that made a clone. */
int file_count_new_bytes(const char *path, uint64_t transaction, uint64_t skip_bytes, uint64_t *out, struct error *err);
