#include "unpack/root.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/recipe.h"
#include "lib/text.h"

#include <dirent.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

static void closedirp(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}

static bool stays(const char *name, const char *new_root)
{
    const char *const kept[] = { ".", "..", "dev", "proc", "run", "sys", "lost+found", new_root };
    return strings_have(ARRAY_SIZE(kept), kept, name);
}

static int remove_old(const char *new_root, struct error *err)
{
    CLEANUP(closedirp) DIR *old = opendir(".");
    if (!old)
        return error_errno(err, -errno, "cannot list /");
    for (const struct dirent *entry; (entry = readdir(old));) {
        int r = stays(entry->d_name, new_root) ? 0 : fs_remove_tree(entry->d_name);
        if (r < 0)
            return error_errno(err, r, "cannot remove /%s", entry->d_name);
    }
    return 0;
}

static int move_up(const char *new_root, struct error *err)
{
    CLEANUP(closedirp) DIR *fresh = opendir(new_root);
    if (!fresh)
        return error_errno(err, -errno, "cannot list the image");
    for (const struct dirent *entry; (entry = readdir(fresh));) {
        char path[PATH_MAX];
        (void)text_format(path, sizeof(path), "%s/%s", new_root, entry->d_name);
        if (!stays(entry->d_name, new_root) && rename(path, entry->d_name) < 0)
            return error_errno(err, -errno, "cannot move /%s into place", entry->d_name);
    }
    int r = fs_remove_tree(new_root);
    return r < 0 ? error_errno(err, r, "cannot remove /%s", new_root) : 0;
}

int root_replace(const char *name, struct error *err)
{
    if (chdir("/") < 0 || (umount2("/lib/modules", MNT_DETACH) < 0 && errno != EINVAL))
        return error_errno(err, -errno, "cannot unmount the kernel's modules");
    int r = remove_old(name, err);
    if (r == 0)
        r = move_up(name, err);
    if (r < 0)
        return r;

    /* Even the barest image is expected to have these. */
    (void)mkdir("/etc", 0755);
    if (mkdir("/tmp", 0755) == 0 && chmod("/tmp", 01777) < 0)
        return error_errno(err, -errno, "cannot make /tmp");
    return 0;
}
