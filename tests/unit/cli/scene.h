/* A destination with things around it that no archive may touch, and a way to unpack crafted archives there.
 * The fuzzer shares it. */
#pragma once

#include "cli/copy/tar.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <assert.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Deeper than any crafted path climbs, so that even a failing test writes only in its own directory. */
#define SCENE_DEPTH "/1/2/3/4/5/6/7/8"
#define SCENE_TIME 1000000000

/* The working directory holds outside/secret, and in/top with `old_link` to outside and `old_twin`, a hard link to
 * the secret. */
struct scene {
    char root[64];
    char outside[128];
    int before_fd;
};

struct crafted {
    const char *path;
    mode_t mode; /* With the type. 0 for a hard link. */
    const char *target;
};

static inline void must(bool succeeded)
{
    assert(succeeded);
}

static inline void scene_enter(struct scene *scene)
{
    *scene = (struct scene){ .root = "/tmp/berth-scene-XXXXXX", .before_fd = open(".", O_PATH | O_CLOEXEC) };
    must(mkdtemp(scene->root) != NULL);
    must(text_format(scene->outside, sizeof scene->outside, "%s" SCENE_DEPTH "/outside", scene->root) == 0);
    must(fs_make_directories(scene->outside, 0700) == 0 && chdir(scene->outside) == 0 && chdir("..") == 0);
    must(fs_make_directories("in/top", 0700) == 0);

    CLEANUP(closep) int fd = open("outside/secret", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    const struct timespec times[] = { { SCENE_TIME }, { SCENE_TIME } };
    must(write(fd, "secret", 6) == 6 && futimens(fd, times) == 0 && utimensat(AT_FDCWD, "outside", times, 0) == 0);
    must(symlink(scene->outside, "in/top/old_link") == 0 && link("outside/secret", "in/top/old_twin") == 0);
}

static inline void scene_leave(struct scene *scene)
{
    must(fchdir(scene->before_fd) == 0 && fs_remove_tree(scene->root) == 0);
    closep(&scene->before_fd);
}

static inline void crafted_write(struct archive *out, const struct crafted *crafted)
{
    CLEANUP(tar_entry_freep) struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, crafted->path);
    archive_entry_set_mode(entry, crafted->mode ? crafted->mode : S_IFREG | 0777);
    archive_entry_set_mtime(entry, SCENE_TIME + 1, 0);
    archive_entry_set_size(entry, 4);
    if (S_ISLNK(crafted->mode))
        archive_entry_set_symlink(entry, crafted->target);
    if (!crafted->mode)
        archive_entry_set_hardlink(entry, crafted->target);
    must(archive_write_header(out, entry) == ARCHIVE_OK && archive_write_data(out, "evil", 4) >= 0);
}

/* The entries end with one that has no path. The format is pax, in which even a hard link carries data. */
static inline int crafted_archive(const struct crafted *entries)
{
    int fd = memfd_create("archive", MFD_CLOEXEC);
    CLEANUP(tar_freep) struct archive *out = archive_write_new();
    must(archive_write_set_format_pax(out) == ARCHIVE_OK && archive_write_open_fd(out, fd) == ARCHIVE_OK);
    for (; entries->path; entries++)
        crafted_write(out, entries);
    must(archive_write_close(out) == ARCHIVE_OK && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

/* Into in/top, either as the top itself or as its content. */
static inline int scene_extract(const struct crafted *entries, bool is_content, struct error *err)
{
    static const struct place places[] = { { "in", "top" }, { "in/top", "" } };
    CLEANUP(closep) int fd = crafted_archive(entries);
    return tar_extract(fd, &places[is_content], &(struct tally){ .is_quiet = true }, err);
}

static inline int scene_visit(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)type;
    (void)where;
    const char *rest = strstr(path, SCENE_DEPTH "/");
    if (!rest)
        return !text_after(SCENE_DEPTH, strchrnul(path + strlen("/tmp/"), '/'));
    rest += strlen(SCENE_DEPTH "/");

    if (text_after(rest, "in/top"))
        return (status->st_mode & (S_ISUID | S_ISGID)) ||
               !(S_ISREG(status->st_mode) || S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode));
    if (strcmp(rest, "outside") == 0)
        return status->st_mode != (S_IFDIR | 0700) || status->st_mtime != SCENE_TIME;
    if (strcmp(rest, "outside/secret") == 0)
        return status->st_mode != (S_IFREG | 0600) || status->st_mtime != SCENE_TIME || status->st_size != 6;
    return strcmp(rest, "in") != 0 || status->st_mode != (S_IFDIR | 0700);
}

/* Nothing has changed outside in/top, and nothing in it is special or set-ID. */
static inline bool scene_is_intact(const struct scene *scene)
{
    return nftw(scene->root, scene_visit, 16, FTW_PHYS) == 0;
}
