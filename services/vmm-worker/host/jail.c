#include "services/vmm-worker/host/jail.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define LISTEN_BACKLOG 8

/* The last part of a name, and the directory that holds it. */
struct leaf {
    int directory;
    char parts[PATH_MAX];
    const char *name;
    char path[sizeof((struct sockaddr_un *)NULL)->sun_path]; /* Reaches it through the descriptor. */
};

static void leaf_clear(struct leaf *leaf)
{
    closep(&leaf->directory);
}

static int enter_directory(int parent, const char *name, bool makes_missing)
{
    if (makes_missing && mkdirat(parent, name, 0755) == 0) {
        /* Whatever the umask is, the slot's user must get through. */
        CLEANUP(closep) int made = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        return made < 0 || fchmod(made, 0755) < 0 ? -1 : take_fd(&made);
    }
    return openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int leaf_find(struct leaf *leaf, const struct slot *slot, const char *name, bool makes_missing)
{
    if (text_copy(leaf->parts, sizeof leaf->parts, name) < 0)
        return -ENAMETOOLONG;
    leaf->directory = open(slot->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

    char *rest = leaf->parts;
    while (leaf->directory >= 0 && strchr(rest, '/')) {
        CLEANUP(closep) int parent = leaf->directory;
        leaf->directory = enter_directory(parent, strsep(&rest, "/"), makes_missing);
    }
    if (leaf->directory < 0)
        return error_negative(-errno);
    leaf->name = rest;
    return text_format(leaf->path, sizeof leaf->path, "/proc/self/fd/%d/%s", leaf->directory, rest);
}

/* Pins the file itself, so that nothing can be put in its place between a check and a use. */
static int leaf_pin(const struct leaf *leaf, mode_t type)
{
    struct stat status;
    CLEANUP(closep) int fd = openat(leaf->directory, leaf->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_negative(-errno);
    return (status.st_mode & S_IFMT) == type ? take_fd(&fd) : -EINVAL;
}

static int leaf_mount(const struct leaf *leaf, const char *source, mode_t type, enum jail_access access)
{
    int r =
        type == S_IFDIR ? mkdirat(leaf->directory, leaf->name, 0755) : mknodat(leaf->directory, leaf->name, S_IFREG, 0);
    if (r < 0 && errno != EEXIST)
        return -errno;
    CLEANUP(closep) int target = leaf_pin(leaf, type);
    if (target < 0)
        return target;

    /* The flags are set first, because a remount would not reach a running jail. */
    struct mount_attr flags = { .attr_set = MOUNT_ATTR_NOSUID | (access == JAIL_READ ? MOUNT_ATTR_RDONLY : 0),
                                .propagation = MS_PRIVATE };
    CLEANUP(closep) int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &flags, sizeof flags) < 0 ||
        move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return -errno;
    return 0;
}

int jail_stage(const struct slot *slot, const char *source, const char *name, enum jail_access access,
               struct error *err)
{
    struct stat status;
    if (stat(source, &status) < 0 || (access == JAIL_WRITE && chown(source, slot->uid, slot->uid) < 0))
        return error_errno(err, -errno, "cannot give %s to a VMM", source);

    CLEANUP(leaf_clear) struct leaf leaf = { .directory = -1 };
    int r = leaf_find(&leaf, slot, name, true);
    if (r == 0)
        r = leaf_mount(&leaf, source, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG, access);
    return r < 0 ? error_errno(err, r, "cannot mount %s at %s/%s", source, slot->dir, name) : 0;
}

void jail_unstage(const struct slot *slot, const char *name)
{
    CLEANUP(leaf_clear) struct leaf leaf = { .directory = -1 };
    if (leaf_find(&leaf, slot, name, false) == 0)
        (void)umount2(leaf.path, MNT_DETACH | UMOUNT_NOFOLLOW);
}

int jail_add_device(const struct slot *slot, const char *device, const char *name, struct error *err)
{
    struct stat status;
    if (stat(device, &status) < 0)
        return error_errno(err, -errno, "cannot find %s", device);

    CLEANUP(leaf_clear) struct leaf leaf = { .directory = -1 };
    int r = leaf_find(&leaf, slot, name, true);
    if (r == 0 && (mknodat(leaf.directory, leaf.name, S_IFCHR | 0600, status.st_rdev) < 0 ||
                   fchownat(leaf.directory, leaf.name, slot->uid, slot->uid, AT_SYMLINK_NOFOLLOW) < 0))
        r = -errno;
    return r < 0 ? error_errno(err, r, "cannot make %s/%s", slot->dir, name) : 0;
}

int jail_open(const struct slot *slot, const char *name, int flags)
{
    CLEANUP(leaf_clear) struct leaf leaf = { .directory = -1 };
    int r = leaf_find(&leaf, slot, name, flags & O_CREAT);
    if (r < 0)
        return r;

    /* Without O_NONBLOCK, a FIFO in the file's place would hold the worker for ever. */
    CLEANUP(closep) int fd = openat(leaf.directory, leaf.name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0 || ((flags & O_CREAT) && fchown(fd, slot->uid, slot->uid) < 0))
        return error_negative(-errno);
    return take_fd(&fd);
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int jail_listen(const struct slot *slot, const char *name)
{
    CLEANUP(leaf_clear) struct leaf leaf = { .directory = -1 };
    int r = leaf_find(&leaf, slot, name, true);
    if (r < 0)
        return r;

    struct sockaddr_un address = { .sun_family = AF_UNIX };
    text_copy(address.sun_path, sizeof address.sun_path, leaf.path);
    CLEANUP(closep) int fd = new_socket();
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, LISTEN_BACKLOG) < 0)
        return error_negative(-errno);
    return take_fd(&fd);
}

int jail_connect(const struct slot *slot, const char *name)
{
    CLEANUP(leaf_clear) struct leaf leaf = { .directory = -1 };
    int r = leaf_find(&leaf, slot, name, false);
    CLEANUP(closep) int pinned = r < 0 ? r : leaf_pin(&leaf, S_IFSOCK);
    if (pinned < 0)
        return pinned;

    struct sockaddr_un address = { .sun_family = AF_UNIX };
    text_format(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", pinned);
    CLEANUP(closep) int fd = new_socket();
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_negative(-errno);
    return take_fd(&fd);
}
