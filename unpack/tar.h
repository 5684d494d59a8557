/* Tar archives, plain or compressed, read from a descriptor and written to the disk through libarchive. */
#pragma once

#include "lib/context_path.h"
#include "lib/error.h"

#include <archive.h>
#include <archive_entry.h>
#include <nettle/sha2.h>

struct tar {
    int fd;
    struct sha256_ctx *hash; /* Of all that is read, or NULL. */
    struct archive *in, *disk;

    /* The present entry. Its name and what it is a hard link to, or "", are clean. */
    struct archive_entry *entry;
    char name[PATH_MAX], link[PATH_MAX];
    uint8_t block[128 * 1024];
};

int tar_open(int fd, struct sha256_ctx *hash, struct tar **out, struct error *err);
void tar_freep(struct tar **tar);

/* Returns 1 with an entry, or 0 at the end. A name or a hard link with ".." in it is refused. */
int tar_next(struct tar *tar, struct error *err);

bool tar_is_directory(const struct tar *tar);

/* Writes the entry at `path`. For a hard link, `link` is where its file was written. */
int tar_write(struct tar *tar, const char *path, const char *link, struct error *err);

/* Gives directories their modes and times, and reads the descriptor to its end. */
int tar_finish(struct tar *tar, struct error *err);
