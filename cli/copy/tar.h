/* Trees as tar archives, through libarchive. */
#pragma once

#include "cli/copy/location.h"
#include "cli/copy/tally.h"

#include <archive.h>
#include <archive_entry.h>
#include <jansson.h>

#define TAR_BLOCK_BYTES ((size_t)64 * 1024)

struct owner {
    uint32_t uid, gid;
};

struct tar_source {
    const char *path;
    const char *name; /* For the top. With an empty one, only the top's content is packed. */
    struct owner owner;
    /* If set, only the paths in the archive that are its keys are packed or entered, and no file as a hard link. */
    const json_t *chosen;
};

/* Writes a local tree. It follows no link. */
int tar_pack(const struct tar_source *source, int fd, struct tally *tally, struct error *err);

/* Unpacks a hostile archive of one tree, whose top becomes `place`. Nothing outside that place is touched: an entry
 * that tries is an error. It keeps permissions, times and links, and drops owners, set-ID bits and special files.
 * The working directory is changed meanwhile. */
int tar_extract(int fd, const struct place *place, struct tally *tally, struct error *err);

/* Both directions carry only these, and report what they pass over. */
bool tar_entry_is_wanted(struct archive_entry *entry);

/* Copies the current entry's data. */
int tar_data_copy(struct archive *from, struct archive *to, struct tally *tally, struct error *err);

int tar_fail(struct archive *archive, struct error *err);

/* For readers and writers alike. */
void tar_freep(struct archive **archive);
void tar_entry_freep(struct archive_entry **entry);
