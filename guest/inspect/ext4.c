#include "guest/inspect/ext4.h"

#include <sys/param.h>
#include <sys/stat.h>

struct field {
    unsigned offset, size;
};

static const struct {
    struct field inode_count, first_block, log_block_size, blocks_per_group, inodes_per_group, revision, inode_size,
        compatible, incompatible, read_only_compatible, descriptor_size, first_meta_group;
} super_fields = {
    .inode_count = { 0x00, 4 },
    .first_block = { 0x14, 4 },
    .log_block_size = { 0x18, 4 },
    .blocks_per_group = { 0x20, 4 },
    .inodes_per_group = { 0x28, 4 },
    .revision = { 0x4c, 4 },
    .inode_size = { 0x58, 2 },
    .compatible = { 0x5c, 4 },
    .incompatible = { 0x60, 4 },
    .read_only_compatible = { 0x64, 4 },
    .descriptor_size = { 0xfe, 2 },
    .first_meta_group = { 0x104, 4 },
};

/* A number whose halves lie apart. */
struct split_field {
    struct field low, high;
};

static const struct {
    struct split_field table, unused_count;
} descriptor_fields = {
    .table = { { 0x08, 4 }, { 0x28, 4 } },
    .unused_count = { { 0x1c, 2 }, { 0x32, 2 } },
};

static const struct {
    struct field mode, flags, extent_count, tree_depth;
    struct split_field block_count, attribute_block;
} inode_fields = {
    .mode = { 0x00, 2 },
    .flags = { 0x20, 4 },
    .extent_count = { 0x2a, 2 },
    .tree_depth = { 0x2e, 2 },
    .block_count = { { 0x1c, 4 }, { 0x74, 2 } },
    .attribute_block = { { 0x68, 4 }, { 0x76, 2 } },
};

static const struct {
    struct field length;
    struct split_field start;
} extent_fields = {
    .length = { 4, 2 },
    .start = { { 8, 4 }, { 6, 2 } },
};

#define COMPATIBLE_SPARSE_SUPER2 0x200
#define INCOMPATIBLE_META_BG 0x10
#define INCOMPATIBLE_64BIT 0x80
/* Those two, filetype, recover, extents, flex_bg, csum_seed and largedir. */
#define INCOMPATIBLE_UNDERSTOOD (INCOMPATIBLE_META_BG | INCOMPATIBLE_64BIT | 0x2 | 0x4 | 0x40 | 0x200 | 0x2000 | 0x4000)
#define READ_ONLY_SPARSE_SUPER 0x1
#define READ_ONLY_BIGALLOC 0x200

#define LOG_BLOCK_SIZE 2
#define INODES_MAX (1U << 26)
#define INODE_MIN_BYTES 128
#define DESCRIPTOR_MIN_BYTES 32
#define DESCRIPTOR_MAX_BYTES 1024
#define BLOCKS_MAX ((uint64_t)1 << 48)

#define FLAG_EXTENTS 0x80000
#define FLAGS_DATA_ELSEWHERE (0x200000 | 0x10000000) /* An attribute's value, and inline data. */
#define FIRST_EXTENT_OFFSET 0x34
#define EXTENT_BYTES 12
#define EXTENTS_IN_INODE 4
#define UNWRITTEN_LENGTH 32768 /* What a length has beyond this is allocated but not written. */

/* A field that lies beyond the bytes is 0, as the high halves of a short descriptor are. */
static uint32_t number_of(struct span bytes, struct field field)
{
    struct reader reader = reader_of(bytes.data, bytes.size);
    struct span digits = { 0 };
    if (reader_skip(&reader, field.offset))
        reader_span(&reader, field.size, &digits);
    uint32_t number = 0;
    for (size_t i = digits.size; i-- > 0;)
        number = number << 8 | digits.data[i];
    return number;
}

static uint64_t split_number_of(struct span bytes, struct split_field field)
{
    return (uint64_t)number_of(bytes, field.high) << 8 * field.low.size | number_of(bytes, field.low);
}

static bool is_power_of_two_within(uint32_t number, uint32_t min, uint32_t max)
{
    return number >= min && number <= max && powerof2(number);
}

static bool is_understood(struct span superblock)
{
    uint32_t read_only = number_of(superblock, super_fields.read_only_compatible);
    return number_of(superblock, super_fields.revision) == 1 &&
           number_of(superblock, super_fields.log_block_size) == LOG_BLOCK_SIZE &&
           number_of(superblock, super_fields.first_block) == 0 &&
           !(number_of(superblock, super_fields.compatible) & COMPATIBLE_SPARSE_SUPER2) &&
           !(number_of(superblock, super_fields.incompatible) & ~(uint32_t)INCOMPATIBLE_UNDERSTOOD) &&
           (read_only & (READ_ONLY_SPARSE_SUPER | READ_ONLY_BIGALLOC)) == READ_ONLY_SPARSE_SUPER;
}

bool ext4_layout_parse(struct span superblock, struct ext4_layout *out)
{
    uint32_t features = number_of(superblock, super_fields.incompatible);
    uint32_t inode_count = number_of(superblock, super_fields.inode_count);
    struct ext4_layout layout = {
        .blocks_per_group = number_of(superblock, super_fields.blocks_per_group),
        .inodes_per_group = number_of(superblock, super_fields.inodes_per_group),
        .inode_bytes = number_of(superblock, super_fields.inode_size),
        .descriptor_bytes =
            features & INCOMPATIBLE_64BIT ? number_of(superblock, super_fields.descriptor_size) : DESCRIPTOR_MIN_BYTES,
        .first_meta_group =
            features & INCOMPATIBLE_META_BG ? number_of(superblock, super_fields.first_meta_group) : UINT32_MAX,
    };
    if (!is_understood(superblock) || inode_count > INODES_MAX || layout.inodes_per_group == 0 ||
        layout.blocks_per_group > 8 * EXT4_BLOCK_BYTES ||
        !is_power_of_two_within(layout.inode_bytes, INODE_MIN_BYTES, EXT4_BLOCK_BYTES) ||
        !is_power_of_two_within(layout.descriptor_bytes, DESCRIPTOR_MIN_BYTES, DESCRIPTOR_MAX_BYTES))
        return false;
    layout.group_count = inode_count / layout.inodes_per_group;
    *out = layout;
    return true;
}

/* A meta group keeps its descriptors at the start of its first group. That has an even number, so only the very first
 * has a superblock before them. */
uint64_t ext4_descriptor_offset(const struct ext4_layout *layout, uint32_t group)
{
    uint32_t per_block = EXT4_BLOCK_BYTES / layout->descriptor_bytes;
    uint64_t meta_group = group / per_block;
    uint64_t block = meta_group == 0 || meta_group < layout->first_meta_group
                         ? 1 + meta_group
                         : meta_group * per_block * layout->blocks_per_group;
    return block * EXT4_BLOCK_BYTES + (uint64_t)(group % per_block) * layout->descriptor_bytes;
}

struct ext4_table ext4_descriptor_parse(const struct ext4_layout *layout, struct span descriptor)
{
    uint64_t block = split_number_of(descriptor, descriptor_fields.table);
    uint64_t unused_count = split_number_of(descriptor, descriptor_fields.unused_count);
    if (block >= BLOCKS_MAX || unused_count > layout->inodes_per_group)
        return (struct ext4_table){ 0 };
    return (struct ext4_table){ block * EXT4_BLOCK_BYTES, layout->inodes_per_group - (uint32_t)unused_count };
}

static bool has_untouched_extents(struct span inode, struct ranges changed)
{
    uint32_t count = number_of(inode, inode_fields.extent_count);
    struct reader extents = reader_of(inode.data, inode.size);
    if (!(number_of(inode, inode_fields.flags) & FLAG_EXTENTS) || number_of(inode, inode_fields.tree_depth) != 0 ||
        count > EXTENTS_IN_INODE || !reader_skip(&extents, FIRST_EXTENT_OFFSET))
        return false;

    for (struct span extent; count > 0 && reader_span(&extents, EXTENT_BYTES, &extent); count--) {
        uint64_t start = split_number_of(extent, extent_fields.start);
        uint32_t length = number_of(extent, extent_fields.length);
        uint64_t end = start + (length > UNWRITTEN_LENGTH ? length - UNWRITTEN_LENGTH : length);
        if (ranges_overlap(changed, (struct range){ start * EXT4_BLOCK_BYTES, end * EXT4_BLOCK_BYTES }, NULL))
            return false;
    }
    return count == 0;
}

enum inode_verdict ext4_inode_judge(struct span inode, struct ranges changed)
{
    if (number_of(inode, inode_fields.flags) & FLAGS_DATA_ELSEWHERE ||
        split_number_of(inode, inode_fields.attribute_block) != 0)
        return INODE_SUSPECT;

    uint32_t mode = number_of(inode, inode_fields.mode);
    /* A short link's target stands where the extents would. */
    if (S_ISLNK(mode) && split_number_of(inode, inode_fields.block_count) == 0)
        return INODE_UNTOUCHED;
    if (!has_untouched_extents(inode, changed))
        return INODE_SUSPECT;
    return S_ISDIR(mode) ? INODE_UNTOUCHED_DIRECTORY : INODE_UNTOUCHED;
}
