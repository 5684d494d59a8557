/* A small btrfs of the test's own. */
#pragma once

#include "lib/fs.h"
#include "lib/text.h"
#include "tests/unit/unit.h"

#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#define BTRFS_DIR_SIZE 32

/* Its mounts then end with the process. */
static inline bool btrfs_isolate(void)
{
    if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0)
        return true;
    perror("these tests need root");
    return false;
}

static inline void btrfs_mount(char directory[BTRFS_DIR_SIZE], char *size)
{
    text_copy(directory, BTRFS_DIR_SIZE, "/var/tmp/berth-pool-XXXXXX");
    assert_non_null(mkdtemp(directory));
    char script[] = "PATH=$PATH:/usr/sbin; truncate -s $1 $0/img; mkfs.btrfs -q $0/img; mount -o loop $0/img $0";
    char *argv[] = { "sh", "-ec", script, directory, size, NULL };
    pid_t pid = 0;
    int status = -1;
    assert_int_equal(posix_spawnp(&pid, "sh", NULL, NULL, argv, environ), 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static inline int btrfs_unmount(const char *directory)
{
    return umount(directory) < 0 ? -1 : fs_remove_tree(directory);
}
