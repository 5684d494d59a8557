#include "guest/inspect/verdicts.h"

#include "lib/cleanup.h"

#include <string.h>
#include <sys/param.h>

#define BATCH_BYTES (64 * EXT4_BLOCK_BYTES)

struct side {
    int device;
    struct ext4_layout layout;
    uint8_t bytes[BATCH_BYTES];
};

static bool read_layout(struct side *side, const struct drive *drive)
{
    side->device = drive->device;
    return read_at(side->device, side->bytes, EXT4_SUPERBLOCK_BYTES, EXT4_SUPERBLOCK_OFFSET) == 0 &&
           ext4_layout_parse((struct span){ side->bytes, EXT4_SUPERBLOCK_BYTES }, &side->layout);
}

static struct ext4_table read_table(struct side *side, uint32_t group)
{
    struct span descriptor = { side->bytes, side->layout.descriptor_bytes };
    if (read_at(side->device, side->bytes, descriptor.size, ext4_descriptor_offset(&side->layout, group)) < 0)
        return (struct ext4_table){ 0 };
    return ext4_descriptor_parse(&side->layout, descriptor);
}

static void judge_batch(struct side *from, struct side *to, struct ranges changed, struct range batch, uint8_t *out)
{
    size_t size = batch.end - batch.start;
    bool may_differ = ranges_overlap(changed, batch, NULL);
    if (read_at(to->device, to->bytes, size, batch.start) < 0 ||
        (may_differ && read_at(from->device, from->bytes, size, batch.start) < 0))
        return;

    struct reader earlier = reader_of(from->bytes, size);
    struct reader later = reader_of(to->bytes, size);
    size_t inode_bytes = to->layout.inode_bytes;
    for (struct span a, b; reader_span(&earlier, inode_bytes, &a) && reader_span(&later, inode_bytes, &b); out++)
        if (!may_differ || memcmp(a.data, b.data, inode_bytes) == 0)
            *out = (uint8_t)ext4_inode_judge(b, changed);
}

static void judge_group(struct side *from, struct side *to, struct ranges changed, uint32_t group, uint8_t *out)
{
    struct ext4_table earlier = read_table(from, group);
    struct ext4_table later = read_table(to, group);
    if (earlier.offset != later.offset)
        return;
    uint64_t end = later.offset + (uint64_t)MIN(earlier.used_count, later.used_count) * to->layout.inode_bytes;
    for (uint64_t start = later.offset; start < end; start += BATCH_BYTES)
        judge_batch(from, to, changed, (struct range){ start, MIN(start + BATCH_BYTES, end) },
                    out + (start - later.offset) / to->layout.inode_bytes);
}

void verdicts_reach(struct verdicts *verdicts, const struct pair *pair)
{
    static struct side from, to;
    if (!read_layout(&from, pair->from) || !read_layout(&to, pair->to) ||
        from.layout.inodes_per_group != to.layout.inodes_per_group || from.layout.inode_bytes != to.layout.inode_bytes)
        return;

    /* One may have grown. Pages that hold only INODE_SUSPECT are never touched. */
    uint32_t group_count = MIN(from.layout.group_count, to.layout.group_count);
    size_t per_group = to.layout.inodes_per_group;
    verdicts->of_inodes = group_count ? calloc(group_count, per_group) : NULL;
    if (!verdicts->of_inodes)
        return;
    verdicts->count = group_count * per_group;
    for (uint32_t group = 0; group < group_count; group++)
        judge_group(&from, &to, pair->changed, group, verdicts->of_inodes + group * per_group);
}

enum inode_verdict verdicts_get(const struct verdicts *verdicts, uint64_t inode_number)
{
    return inode_number >= 1 && inode_number <= verdicts->count ? verdicts->of_inodes[inode_number - 1] : INODE_SUSPECT;
}

void verdicts_clear(struct verdicts *verdicts)
{
    free(verdicts->of_inodes);
    *verdicts = (struct verdicts){ 0 };
}
