#include "unpack/account.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#define PASSWD_PATH "/etc/passwd"
#define GROUP_PATH "/etc/group"
#define FIRST_ID 1000

/* By name, or with NULL by number. The entry lasts until the next call. */
static const struct passwd *find_user(const char *name, uint64_t uid)
{
    CLEANUP(fclosep) FILE *file = fopen(PASSWD_PATH, "re");
    for (const struct passwd *entry; file && (entry = fgetpwent(file));)
        if (name ? strcmp(entry->pw_name, name) == 0 : entry->pw_uid == uid)
            return entry;
    return NULL;
}

static const struct group *find_group(const char *name, uint64_t gid)
{
    CLEANUP(fclosep) FILE *file = fopen(GROUP_PATH, "re");
    for (const struct group *entry; file && (entry = fgetgrent(file));)
        if (name ? strcmp(entry->gr_name, name) == 0 : entry->gr_gid == gid)
            return entry;
    return NULL;
}

int owner_find(const char *text, struct owner *out, struct error *err)
{
    char copy[256];
    (void)text_copy(copy, sizeof(copy), text);
    char *group_name = copy;
    const char *name = strsep(&group_name, ":");

    uint64_t uid = 0;
    bool is_number = !*name || strcmp(name, "root") == 0 || text_to_u64(name, UINT32_MAX - 1, &uid) == 0;
    const struct passwd *user = is_number ? NULL : find_user(name, 0);
    if (!is_number && !user)
        return error_set(err, -EINVAL, "the image has no user \"%s\"", name);
    *out = user ? (struct owner){ user->pw_uid, user->pw_gid } : (struct owner){ (uid_t)uid, (gid_t)uid };
    if (!group_name || !*group_name)
        return 0;

    uint64_t gid = 0;
    is_number = strcmp(group_name, "root") == 0 || text_to_u64(group_name, UINT32_MAX - 1, &gid) == 0;
    const struct group *group = is_number ? NULL : find_group(group_name, 0);
    if (!is_number && !group)
        return error_set(err, -EINVAL, "the image has no group \"%s\"", group_name);
    out->gid = group ? group->gr_gid : (gid_t)gid;
    return 0;
}

int owner_make_directories(struct owner owner, const char *path, struct error *err)
{
    for (size_t end = strspn(path, "/"); path[end]; end += strspn(path + end, "/")) {
        end += strcspn(path + end, "/");
        char part[PATH_MAX];
        (void)text_format(part, sizeof(part), "%.*s", (int)end, path);
        struct stat status;
        if (stat(part, &status) == 0 && S_ISDIR(status.st_mode))
            continue;
        if (mkdir(part, 0755) < 0 || chown(part, owner.uid, owner.gid) < 0)
            return error_errno(err, -errno, "cannot make the directory %s", part);
    }
    return 0;
}

/* Adds lines to a file, which gets the mode if it is new. */
__attribute__((format(printf, 4, 5))) static int append(struct error *err, const char *path, mode_t mode,
                                                        const char *format, ...)
{
    CLEANUP(closep) int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, mode);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    char last = '\n';
    if (size < 0 || (size > 0 && pread(fd, &last, 1, size - 1) < 0) || (last != '\n' && write(fd, "\n", 1) < 0))
        return error_errno(err, -errno, "cannot add to %s", path);
    va_list arguments;
    va_start(arguments, format);
    int written = vdprintf(fd, format, arguments);
    va_end(arguments);
    return written < 0 ? error_errno(err, -errno, "cannot add to %s", path) : 0;
}

static int add_user(const char *name, struct error *err)
{
    unsigned id = FIRST_ID;
    while (find_user(NULL, id) || find_group(NULL, id))
        id++;
    const struct group *group = find_group(name, 0);
    struct owner owner = { id, group ? group->gr_gid : id };
    char home[PATH_MAX];
    (void)text_format(home, sizeof(home), "/home/%s", name);

    int r = find_user(NULL, 0) ? 0 : append(err, PASSWD_PATH, 0644, "root:x:0:0::/:/bin/sh\n");
    if (r == 0)
        r = append(err, PASSWD_PATH, 0644, "%s:x:%u:%u::%s:/bin/bash\n", name, owner.uid, owner.gid, home);
    if (r == 0 && !group)
        r = append(err, GROUP_PATH, 0644, "%s:x:%u:\n", name, owner.gid);
    if (r == 0 && access("/etc/shadow", F_OK) == 0)
        r = append(err, "/etc/shadow", 0600, "%s:*:::::::\n", name);
    if (r == 0)
        r = owner_make_directories((struct owner){ 0 }, "/home", err);
    return r < 0 ? r : owner_make_directories(owner, home, err);
}

int account_provide(const char *name, struct error *err)
{
    char rule[PATH_MAX];
    (void)text_format(rule, sizeof(rule), "/etc/sudoers.d/%s", name);
    int r = find_user(name, 0) ? 0 : add_user(name, err);
    if (r == 0)
        r = owner_make_directories((struct owner){ 0 }, "/etc/sudoers.d", err);
    if (r == 0 && access(rule, F_OK) < 0)
        r = append(err, rule, 0440, "%s ALL=(ALL:ALL) NOPASSWD: ALL\n", name);
    if (r < 0 || access("/bin/bash", F_OK) == 0 || access("/bin/sh", X_OK) < 0)
        return r;
    (void)fputs("The image has no bash, so /bin/bash runs /bin/sh until one is installed\n", stderr);
    return append(err, "/bin/bash", 0755, "#!/bin/sh\nexec /bin/sh \"$@\"\n");
}
