/* Enough of ext4's format to find the inodes, and to tell which blocks a simple one owns. What is not understood here
 * is left to the kernel. It does no I/O. The kernel's Documentation/filesystems/ext4 describes the format. */
#pragma once

#include "guest/inspect/ranges.h"
#include "lib/reader.h"

#define EXT4_SUPERBLOCK_OFFSET 1024
#define EXT4_SUPERBLOCK_BYTES 1024
#define EXT4_BLOCK_BYTES 4096

struct ext4_layout {
    uint32_t group_count;
    uint32_t blocks_per_group;
    uint32_t inodes_per_group;
    uint32_t inode_bytes;      /* It divides a block, */
    uint32_t descriptor_bytes; /* and so does this. */
    uint32_t first_meta_group; /* Descriptor blocks before this one follow the superblock. */
};

/* False for a file system with features that move its inodes, or change what they mean. */
bool ext4_layout_parse(struct span superblock, struct ext4_layout *out);

uint64_t ext4_descriptor_offset(const struct ext4_layout *layout, uint32_t group);

struct ext4_table {
    uint64_t offset;
    uint32_t used_count; /* The group's other inodes were never used. */
};

struct ext4_table ext4_descriptor_parse(const struct ext4_layout *layout, struct span descriptor);

enum inode_verdict {
    INODE_SUSPECT,
    INODE_UNTOUCHED,           /* All that it holds lies in the inode, or in blocks that have not changed. */
    INODE_UNTOUCHED_DIRECTORY, /* The same, which says nothing of the inodes that it names. */
};

enum inode_verdict ext4_inode_judge(struct span inode, struct ranges changed);
