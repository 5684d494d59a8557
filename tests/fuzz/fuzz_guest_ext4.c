/* A superblock, a group's descriptor and an inode, one after another. */
#include "guest/inspect/ext4.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <sys/param.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = reader_of(data, size);
    struct span superblock, descriptor, inode;
    struct ext4_layout layout;
    if (!reader_span(&input, EXT4_SUPERBLOCK_BYTES, &superblock) || !ext4_layout_parse(superblock, &layout) ||
        !reader_span(&input, layout.descriptor_bytes, &descriptor))
        return 0;
    assert(EXT4_BLOCK_BYTES % layout.inode_bytes == 0);
    assert(ext4_descriptor_offset(&layout, layout.group_count) <= INT64_MAX);
    struct ext4_table table = ext4_descriptor_parse(&layout, descriptor);
    assert(table.used_count <= layout.inodes_per_group && table.offset <= INT64_MAX / 2);

    /* More changed blocks never clear an inode of suspicion. */
    static const uint64_t everything[] = { 0, UINT64_MAX };
    reader_span(&input, MIN(input.left, layout.inode_bytes), &inode);
    enum inode_verdict amid_changes = ext4_inode_judge(inode, (struct ranges){ everything, 1 });
    assert(amid_changes == INODE_SUSPECT || amid_changes == ext4_inode_judge(inode, (struct ranges){ 0 }));
    return 0;
}
