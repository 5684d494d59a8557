/* The judging of inodes, on file systems that mke2fs made. debugfs says where their files lie. */
#include "guest/inspect/verdicts.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

/* With so few inodes in a group, the last files lie in the second block of descriptors. */
#define FILE_COUNT 1100
#define MAKE_IMAGE                                                                                                     \
    "mkdir tree; for i in $(seq 1000 2099); do echo $i >tree/$i; done; ln -s short tree/link; truncate -s 128M from; " \
    "mke2fs -q -t ext4 -b 4096 -g 256 -N 2048 -I 256 -O ^has_journal,^resize_inode,64bit,$1 -d tree from; cp from to"

static char directory[32];

/* Runs in the test's directory, and gives the number that the script prints, if any. */
static uint64_t run(const char *script, const char *argument)
{
    char whole[1024];
    text_format(whole, sizeof(whole), "PATH=$PATH:/usr/sbin; cd $0; { %s; } >printed 2>/dev/null", script);
    char *argv[] = { "sh", "-ec", whole, directory, (char *)argument, NULL };
    pid_t pid = 0;
    int status = -1;
    assert_int_equal(posix_spawnp(&pid, "sh", NULL, NULL, argv, environ), 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);

    CLEANUP(freep) char *printed = NULL;
    text_format(whole, sizeof(whole), "%s/printed", directory);
    assert_int_equal(fs_read(whole, 4096, &printed, NULL), 0);
    return strtoull(printed, NULL, 10);
}

static uint64_t inode_of(const char *name)
{
    return run("debugfs -R \"stat $1\" to | sed -n 's/^Inode: //p'", name);
}

static int open_image(const char *name)
{
    char path[64];
    text_format(path, sizeof(path), "%s/%s", directory, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void reach(struct verdicts *verdicts, struct range changed)
{
    CLEANUP(closep) int from = open_image("from");
    CLEANUP(closep) int to = open_image("to");
    const uint64_t bounds[] = { changed.start, changed.end };
    verdicts_clear(verdicts);
    verdicts_reach(verdicts,
                   &(struct pair){ &(struct drive){ .device = from }, &(struct drive){ .device = to }, { bounds, 1 } });
}

static struct range block_range(uint64_t block)
{
    return (struct range){ block * EXT4_BLOCK_BYTES, (block + 1) * EXT4_BLOCK_BYTES };
}

static size_t count_untouched(const struct verdicts *verdicts)
{
    size_t count = 0;
    for (uint64_t number = 1; number <= verdicts->count; number++)
        count += verdicts_get(verdicts, number) == INODE_UNTOUCHED;
    return count;
}

static void test_only_the_owner_of_a_changed_block_is_suspect(void **features)
{
    run(MAKE_IMAGE, *features);
    CLEANUP(verdicts_clear) struct verdicts verdicts = { 0 };
    reach(&verdicts, (struct range){ 0 });
    size_t all = count_untouched(&verdicts);
    assert_int_equal(all, FILE_COUNT + 1);
    assert_int_equal(verdicts_get(&verdicts, inode_of("lost+found")), INODE_UNTOUCHED_DIRECTORY);

    reach(&verdicts, block_range(run("debugfs -R 'bmap 2099 0' to", "")));
    assert_int_equal(verdicts_get(&verdicts, inode_of("2099")), INODE_SUSPECT);
    assert_int_equal(count_untouched(&verdicts), all - 1);

    run("debugfs -w -R 'sif 1500 uid 7' to", "");
    reach(&verdicts, block_range(run("debugfs -R 'imap 1500' to | sed -n 's/.*at block //p'", "")));
    assert_int_equal(verdicts_get(&verdicts, inode_of("1500")), INODE_SUSPECT);
    assert_int_equal(count_untouched(&verdicts), all - 1);
}

static void test_an_unknown_feature_leaves_all_suspect(void **state)
{
    (void)state;
    run(MAKE_IMAGE, "inline_data");
    CLEANUP(verdicts_clear) struct verdicts verdicts = { 0 };
    reach(&verdicts, (struct range){ 0 });
    assert_int_equal(verdicts.count, 0);
    assert_int_equal(verdicts_get(&verdicts, inode_of("lost+found")), INODE_SUSPECT);
}

static int make_directory(void **state)
{
    (void)state;
    text_copy(directory, sizeof(directory), "/var/tmp/berth-ext4-XXXXXX");
    return mkdtemp(directory) ? 0 : -1;
}

static int remove_directory(void **state)
{
    (void)state;
    return fs_remove_tree(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate_setup_teardown(test_only_the_owner_of_a_changed_block_is_suspect, make_directory,
                                                 remove_directory, "meta_bg"),
        cmocka_unit_test_prestate_setup_teardown(test_only_the_owner_of_a_changed_block_is_suspect, make_directory,
                                                 remove_directory, "^meta_bg"),
        cmocka_unit_test_setup_teardown(test_an_unknown_feature_leaves_all_suspect, make_directory, remove_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
