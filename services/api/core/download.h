/* Reads a guest's file of any size in constant memory, ahead of its consumer. */
#pragma once

#include "services/api/core/file.h"

/* The size of a file that is longer than it says, as some in /proc are. It is read to its end. */
#define DOWNLOAD_SIZE_UNKNOWN UINT64_MAX

struct download;

int download_open(const struct guest_ref *guest, struct file_name name, struct download **out, struct error *err);
void download_freep(struct download **download);

uint64_t download_size_bytes(const struct download *download);
int64_t download_modified_at_ms(const struct download *download);

/* Chooses what to read, once, before the first read. The offset is at most INT64_MAX. Returns how many of those bytes
 * the file has, or DOWNLOAD_SIZE_UNKNOWN. */
uint64_t download_select(struct download *download, uint64_t offset, uint64_t size_bytes);

/* Gives the next bytes, which last until the next call. Returns 1 if more follow, or 0 with the last, which may be
 * none. A file that has shrunk since it was opened is an error. */
int download_read(struct download *download, struct span *out, struct error *err);
