#include "guest/files/place.h"

#include "guest/system/account.h"
#include "lib/message.h"
#include "lib/text.h"

#include <string.h>
#include <unistd.h>

int place_find(const char *path, const char *user, struct place *out, struct error *err)
{
    struct account account;
    int r = account_find(user, &account, err);
    if (r < 0)
        return r;
    out->uid = account.uid;
    out->gid = account.gid;
    out->is_user_named = *user;
    return path_from_home(path, account.home, out->path, err);
}

static int make_directory(const char *path, const struct place *owner, struct error *err)
{
    if (mkdir(path, 0755) == 0)
        return lchown(path, owner->uid, owner->gid) < 0 ? error_errno(err, -errno, "cannot give away %s", path) : 0;
    int code = -errno;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return 0;
    return error_errno(err, code, "cannot make the directory %s", path);
}

int place_make_directory(const struct place *place, struct error *err)
{
    return make_directory(place->path, place, err);
}

int place_make_parents(const struct place *place, struct error *err)
{
    char path[PATH_MAX];
    (void)text_copy(path, sizeof(path), place->path);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int r = make_directory(path, place, err);
        if (r < 0)
            return r == -EEXIST ? error_set(err, -ENOTDIR, "%s is not a directory", path) : r;
        *slash = '/';
    }
    return 0;
}

Guest__File__Type file_type_of(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return GUEST__FILE__TYPE__FILE;
    case S_IFDIR:
        return GUEST__FILE__TYPE__DIRECTORY;
    case S_IFLNK:
        return GUEST__FILE__TYPE__SYMLINK;
    default:
        return GUEST__FILE__TYPE__OTHER;
    }
}

Guest__File *file_describe(const char *path, const struct stat *status)
{
    Guest__File file = GUEST__FILE__INIT;
    file.path = (ProtobufCBinaryData){ .len = strlen(path), .data = (uint8_t *)path };
    file.type = file_type_of(status->st_mode);
    file.size_bytes = (uint64_t)status->st_size;
    file.mode = status->st_mode & ALLPERMS;
    file.modified_at_ms = (int64_t)((uint64_t)status->st_mtim.tv_sec * 1000) + status->st_mtim.tv_nsec / 1000000;
    file.uid = status->st_uid;
    file.gid = status->st_gid;
    file.link_count = status->st_nlink;

    char target[PATH_MAX];
    ssize_t length = S_ISLNK(status->st_mode) ? readlink(path, target, sizeof(target)) : 0;
    if (length > 0)
        file.symlink_target = (ProtobufCBinaryData){ .len = (size_t)length, .data = (uint8_t *)target };
    return message_copy(&file.base);
}
