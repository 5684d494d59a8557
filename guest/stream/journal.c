#include "guest/stream/journal.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

/* Beside the one that is being written. */
#define SEGMENTS_KEPT (JOURNAL_KEPT_BYTES / SEGMENT_BYTES)

struct journal {
    int segment_fd;
    char directory[];
};

struct journal *journal_new(const char *directory)
{
    size_t size = strlen(directory) + 1;
    struct journal *journal = malloc(sizeof(*journal) + size);
    if (!journal)
        return NULL;
    journal->segment_fd = -1;
    memcpy(journal->directory, directory, size);
    return journal;
}

void journal_close(struct journal *journal)
{
    closep(&journal->segment_fd);
}

void journal_free(struct journal *journal)
{
    if (journal)
        journal_close(journal);
    free(journal);
}

static const char *segment_path(const struct journal *journal, uint64_t index, char path[PATH_MAX])
{
    (void)text_format(path, PATH_MAX, "%s/%" PRIu64, journal->directory, index);
    return path;
}

size_t journal_room(uint64_t offset)
{
    return (size_t)(SEGMENT_BYTES - offset % SEGMENT_BYTES);
}

static void start_segment(struct journal *journal, uint64_t index)
{
    char path[PATH_MAX];
    journal_close(journal);
    if (index > SEGMENTS_KEPT)
        (void)unlink(segment_path(journal, index - SEGMENTS_KEPT - 1, path));
    journal->segment_fd = open(segment_path(journal, index, path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

void journal_append(struct journal *journal, const struct ring_chunk *chunk, uint64_t offset)
{
    if (offset % SEGMENT_BYTES == 0)
        start_segment(journal, offset / SEGMENT_BYTES);
    if (journal->segment_fd < 0)
        return;
    uint8_t prefix[SEGMENT_PREFIX_MAX_BYTES];
    struct iovec parts[] = {
        { prefix, segment_prefix(chunk, offset, prefix) },
        { (void *)chunk->bytes.data, chunk->bytes.size },
    };
    /* Offsets follow from sizes, so after a failure nothing more can go in this segment. */
    if (writev(journal->segment_fd, parts, ARRAY_SIZE(parts)) != (ssize_t)(parts[0].iov_len + parts[1].iov_len))
        journal_close(journal);
}

static bool load_segment(const struct journal *journal, uint64_t index, struct ring *out)
{
    char path[PATH_MAX];
    CLEANUP(freep) char *file = NULL;
    size_t size = 0;
    return fs_read(segment_path(journal, index, path), SEGMENT_FILE_MAX_BYTES, &file, &size) == 0 &&
           segment_parse((struct span){ (const uint8_t *)file, size }, index, out) == 0;
}

bool journal_recall(const struct journal *journal, uint64_t offset, uint64_t end, struct ring *out)
{
    uint64_t after_last = howmany(end, SEGMENT_BYTES);
    uint64_t first = after_last > SEGMENTS_KEPT ? after_last - SEGMENTS_KEPT - 1 : 0;
    for (uint64_t index = MAX(first, offset / SEGMENT_BYTES); index < after_last; index++) {
        if (load_segment(journal, index, out) && out->end > MAX(offset, out->start) && out->end <= end)
            return true;
        ring_clear(out);
    }
    return false;
}

uint64_t journal_find_end(const struct journal *journal)
{
    DIR *directory = opendir(journal->directory);
    if (!directory)
        return 0;
    uint64_t last = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        uint64_t index = 0;
        if (text_to_u64(entry->d_name, UINT32_MAX, &index) == 0)
            last = MAX(last, index);
    }
    closedir(directory);

    CLEANUP(ring_clear) struct ring ring = { 0 };
    return load_segment(journal, last, &ring) ? ring.end : last * SEGMENT_BYTES;
}
