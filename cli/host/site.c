#include "cli/host/site.h"

#include "cli/output/report.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define RUN_ROOT "/run/berth"

/* All ranges lie between 2^31 - 2^28 and 2^31, which systemd and the distributions leave unused. */
#define SITES_MAX 4000
#define UID_FIRST 1879048192U
#define UIDS_PER_SITE 65536U
#define UIDS_FOR_SERVICES 768U
#define UIDS_FOR_VMS 32768U

#define LOCK_TIMEOUT_MS (30 * 60 * 1000)
#define LOCK_RETRY_MS 50

/* Like realpath(), but the last parts may be absent. */
static int path_resolve(const char *path, char *out, size_t size)
{
    char parts[PATH_MAX];
    char known[PATH_MAX];
    int r = text_copy(parts, sizeof parts, path);
    if (r < 0)
        return r;
    if (!realpath(path[0] == '/' ? "/" : ".", known))
        return -errno;

    char *rest = parts;
    for (const char *part; (part = strsep(&rest, "/"));) {
        if (part[0] == '\0' || strcmp(part, ".") == 0)
            continue;
        char next[PATH_MAX];
        r = text_format(next, sizeof next, "%s/%s", strcmp(known, "/") == 0 ? "" : known, part);
        if (r < 0)
            return r;
        if (realpath(next, known))
            continue;
        if (errno != ENOENT || strcmp(part, "..") == 0)
            return -errno;
        (void)text_copy(known, sizeof known, next);
    }
    return text_copy(out, size, known);
}

static void site_number(struct site *site, unsigned number)
{
    site->number = number;
    site->service_uid_base = UID_FIRST + number * UIDS_PER_SITE;
    site->vm_uid_base = site->service_uid_base + UIDS_FOR_SERVICES;
    site->proxy_uid_base = site->vm_uid_base + UIDS_FOR_VMS;
    (void)text_format(site->run_dir, sizeof site->run_dir, RUN_ROOT "/%u", number);
    (void)text_format(site->cgroup, sizeof site->cgroup, "berth-%u", number);
}

/* Each run directory has a link, "dir", to the directory that it serves. */
static void site_find_claim(struct site *site)
{
    site->is_claimed = false;
    CLEANUP(globfree) glob_t found = { 0 };
    if (glob(RUN_ROOT "/[0-9]*", GLOB_NOSORT, NULL, &found) != 0)
        return;

    for (size_t i = 0; i < found.gl_pathc && !site->is_claimed; i++) {
        uint64_t number;
        if (text_to_u64(text_after(found.gl_pathv[i], RUN_ROOT "/"), SITES_MAX - 1, &number) < 0)
            continue;
        site_number(site, (unsigned)number);
        char target[PATH_MAX] = "";
        site->is_claimed =
            readlink(site_run_path(site, "dir").text, target, sizeof target - 1) > 0 && strcmp(target, site->dir) == 0;
    }
}

static const char *default_dir(void)
{
    const char *dir = getenv("BERTH_DIR");
    return dir && dir[0] ? dir : SITE_DEFAULT_DIR;
}

int site_find(const char *dir, struct site *out, struct error *err)
{
    if (!dir)
        dir = default_dir();
    if (dir[0] == '\0')
        return error_refuse(err, ERROR_INVALID, "--dir is empty");

    struct site site = { 0 };
    int r = path_resolve(dir, site.dir, sizeof site.dir);
    if (r < 0)
        return error_errno(err, r, "cannot use the directory %.300s", dir);
    site_find_claim(&site);
    *out = site;
    return 0;
}

int site_lock(struct site *site, int *fd, struct error *err)
{
    CLEANUP(closep) int lock = open(site_path(site, "lock").text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (lock < 0)
        return error_errno(err, -errno, "cannot lock %s", site->dir);

    struct deadline deadline = deadline_in(LOCK_TIMEOUT_MS);
    while (flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || deadline_passed(deadline))
            return error_errno(err, -errno, "cannot lock %s against another `berth up` or `berth down`", site->dir);
        progress_show("Waiting for another `berth up` or `berth down`");
        deadline_sleep(deadline_in(LOCK_RETRY_MS));
    }
    site_find_claim(site);
    *fd = take_fd(&lock);
    return 0;
}

int site_claim(struct site *site, struct error *err)
{
    int r = fs_make_directories(RUN_ROOT, 0755);
    if (r < 0)
        return error_errno(err, r, "cannot make " RUN_ROOT);

    /* Starting from the inode gives a site the same users nearly every time, and other users than a site of the same
     * path in another container. */
    struct stat status;
    if (stat(site->dir, &status) < 0)
        return error_errno(err, -errno, "cannot use %s", site->dir);
    struct digest digest = digest_of(&status.st_ino, sizeof status.st_ino);
    unsigned first = (unsigned)digest.bytes[0] << 8 | digest.bytes[1];
    for (unsigned i = 0; i < SITES_MAX; i++) {
        site_number(site, (first + i) % SITES_MAX);
        if (mkdir(site->run_dir, 0755) < 0) {
            if (errno == EEXIST)
                continue;
            return error_errno(err, -errno, "cannot make %s", site->run_dir);
        }
        site->is_claimed = true;
        if (symlink(site->dir, site_run_path(site, "dir").text) < 0)
            return error_errno(err, -errno, "cannot write in %s", site->run_dir);
        return 0;
    }
    return error_set(err, -EBUSY, "%d directories are up already, which is the limit", SITES_MAX);
}

int site_release(struct site *site, struct error *err)
{
    int r = fs_remove_tree(site->run_dir);
    if (r < 0)
        return error_errno(err, r, "cannot remove %s", site->run_dir);
    site->is_claimed = false;
    return 0;
}

__attribute__((format(printf, 2, 0))) static struct path path_under(const char *dir, const char *format,
                                                                    va_list arguments)
{
    char name[NAME_MAX];
    (void)vsnprintf(name, sizeof name, format, arguments);
    struct path path;
    (void)text_format(path.text, sizeof path.text, "%s/%s", dir, name);
    return path;
}

struct path site_path(const struct site *site, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct path path = path_under(site->dir, format, arguments);
    va_end(arguments);
    return path;
}

struct path site_run_path(const struct site *site, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct path path = path_under(site->run_dir, format, arguments);
    va_end(arguments);
    return path;
}

struct path site_option(const struct site *site)
{
    struct path option = { "" };
    if (strcmp(site->dir, SITE_DEFAULT_DIR) == 0)
        return option;

    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    const char *quote = site->dir[strspn(site->dir, plain)] ? "'" : "";
    CLEANUP(fclosep) FILE *text = fmemopen(option.text, sizeof option.text - 1, "w");
    if (!text)
        return option;
    (void)fprintf(text, " --dir %s", quote);
    for (const char *c = site->dir; *c; c++)
        (void)(*c == '\'' ? fputs("'\\''", text) : fputc(*c, text));
    (void)fputs(quote, text);
    (void)fflush(text);
    return option;
}

int site_refuse_down(const struct site *site, struct error *err)
{
    return error_refuse(err, ERROR_UNAVAILABLE, "Berth is not up in %s: start it with `sudo berth up%s`", site->dir,
                        site_option(site).text);
}

int site_require_root(const struct site *site, const char *verb, struct error *err)
{
    if (geteuid() != 0)
        return error_refuse(err, ERROR_FORBIDDEN, "`berth %s` needs root: run `sudo berth %s%s`", verb, verb,
                            site_option(site).text);
    return 0;
}
