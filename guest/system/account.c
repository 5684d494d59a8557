#include "guest/system/account.h"

#include "guest/system/identity.h"
#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/text.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#define PASSWD_PATH "/etc/passwd"
#define GROUP_PATH "/etc/group"
#define DEFAULT_USER "user"

struct file_version {
    ino_t inode; /* 0 unless it is a regular file. */
    off_t size;
    struct timespec changed;
};

/* The last answer, which holds while both files stay as they are. */
static struct {
    bool is_valid;
    char name[sizeof(((struct account *)NULL)->name)];
    struct file_version passwd;
    struct file_version group;
    struct account account;
} cache;

static struct file_version version_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return (struct file_version){ 0 };
    return (struct file_version){ status.st_ino, status.st_size, status.st_ctim };
}

static bool is_same_version(struct file_version a, struct file_version b)
{
    return a.inode == b.inode && a.size == b.size && a.changed.tv_sec == b.changed.tv_sec &&
           a.changed.tv_nsec == b.changed.tv_nsec;
}

static bool read_user(const char *name, struct account *out)
{
    CLEANUP(fclosep) FILE *file = cache.passwd.inode ? fopen(PASSWD_PATH, "re") : NULL;
    uint64_t uid = 0;
    bool is_number = text_to_u64(name, UINT32_MAX, &uid) == 0;
    for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
        if (is_number ? entry->pw_uid != uid : strcmp(entry->pw_name, name) != 0)
            continue;
        *out = (struct account){ .uid = entry->pw_uid, .gid = entry->pw_gid };
        (void)text_copy(out->name, sizeof(out->name), entry->pw_name);
        (void)text_copy(out->home, sizeof(out->home), entry->pw_dir && *entry->pw_dir ? entry->pw_dir : "/");
        (void)text_copy(out->shell, sizeof(out->shell),
                        entry->pw_shell && *entry->pw_shell ? entry->pw_shell : "/bin/sh");
        return true;
    }
    return false;
}

static void read_groups(struct account *account)
{
    account->groups[account->group_count++] = account->gid;
    CLEANUP(fclosep) FILE *file = cache.group.inode ? fopen(GROUP_PATH, "re") : NULL;
    for (const struct group *entry; file && (entry = fgetgrent(file));)
        for (char **member = entry->gr_mem; *member && account->group_count < ACCOUNT_GROUPS_MAX; member++)
            if (entry->gr_gid != account->gid && strcmp(*member, account->name) == 0)
                account->groups[account->group_count++] = entry->gr_gid;
}

static bool read_account(const char *name, struct account *out)
{
    if (!read_user(*name ? name : DEFAULT_USER, out)) {
        if (*name && strcmp(name, "root") != 0)
            return false;
        if (!read_user("root", out))
            *out = (struct account){ .name = "root", .home = "/", .shell = "/bin/sh" };
    }
    read_groups(out);
    return true;
}

static bool read_group(const char *name, gid_t *out)
{
    uint64_t gid = 0;
    bool is_found = text_to_u64(name, UINT32_MAX - 1, &gid) == 0;
    CLEANUP(fclosep) FILE *file = cache.group.inode ? fopen(GROUP_PATH, "re") : NULL;
    for (const struct group *entry; !is_found && file && (entry = fgetgrent(file));) {
        is_found = strcmp(entry->gr_name, name) == 0;
        gid = entry->gr_gid;
    }
    *out = (gid_t)gid;
    return is_found;
}

/* USER:GROUP as images write it. The group may be empty, and a number needs no account. */
static bool read_pair(const char *pair, struct account *out)
{
    char user[sizeof(out->name)];
    const char *group = strchr(pair, ':') + 1;
    uint64_t uid = 0;
    (void)text_format(user, sizeof(user), "%.*s", (int)(group - 1 - pair), pair);
    if (!read_account(user, out)) {
        if (text_to_u64(user, UINT32_MAX - 1, &uid) < 0)
            return false;
        *out = (struct account){ .home = "/", .shell = "/bin/sh", .uid = (uid_t)uid, .group_count = 1 };
        (void)text_copy(out->name, sizeof(out->name), user);
    }
    if (*group && !read_group(group, &out->gid))
        return false;
    out->groups[0] = out->gid;
    return true;
}

int account_find(const char *name, struct account *out, struct error *err)
{
    if (!*name)
        name = identity_variable(GUEST_USER_VARIABLE, "");
    struct file_version passwd = version_of(PASSWD_PATH);
    struct file_version group = version_of(GROUP_PATH);
    if (!cache.is_valid || strcmp(name, cache.name) != 0 || !is_same_version(passwd, cache.passwd) ||
        !is_same_version(group, cache.group)) {
        cache.passwd = passwd;
        cache.group = group;
        cache.is_valid = text_copy(cache.name, sizeof(cache.name), name) == 0 &&
                         (strchr(name, ':') ? read_pair : read_account)(name, &cache.account);
    }
    if (!cache.is_valid)
        return error_set(err, -EUSERS, "the sandbox has no user \"%s\"", name);
    *out = cache.account;
    return 0;
}
