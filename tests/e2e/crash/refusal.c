/* A fake of a pool that is too full to delete from, which real btrfs is only now and then: while the pool has a file
 * named "refusing", every removal of a volume finds no room. */
#include "lib/text.h"

#include <btrfsutil.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names. */
__typeof__(btrfs_util_delete_subvolume) __real_btrfs_util_delete_subvolume, __wrap_btrfs_util_delete_subvolume;

enum btrfs_util_error __wrap_btrfs_util_delete_subvolume(const char *path, int flags)
{
    char marker[PATH_MAX];
    if (text_format(marker, sizeof(marker), "%s/../../refusing", path) < 0 || access(marker, F_OK) < 0)
        return __real_btrfs_util_delete_subvolume(path, flags);
    errno = ENOSPC;
    return BTRFS_UTIL_ERROR_SNAP_DESTROY_FAILED;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
