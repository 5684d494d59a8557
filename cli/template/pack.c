#include "cli/template/pack.h"

#include "cli/copy/tar.h"
#include "lib/cleanup.h"
#include "lib/context_path.h"
#include "lib/text.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>

struct packing {
    const struct build_context *context;
    size_t count;
    const char *const *patterns;
    EVP_MD_CTX *hash;
    char top[PATH_MAX];
    FTS *tree;
    struct archive *out;
};

static void packing_clear(struct packing *packing)
{
    if (packing->tree)
        fts_close(packing->tree);
    tar_freep(&packing->out);
}

int file_hash(int fd, EVP_MD_CTX *hash, struct archive *to, struct error *err)
{
    for (uint8_t block[TAR_BLOCK_BYTES];;) {
        ssize_t size = read(fd, block, sizeof block);
        if (size <= 0)
            return size < 0 ? error_errno(err, -errno, "cannot read it") : 0;
        if (!EVP_DigestUpdate(hash, block, (size_t)size))
            return error_no_memory(err);
        if (to && archive_write_data(to, block, (size_t)size) < 0)
            return tar_fail(to, err);
    }
}

static int entry_write(struct packing *packing, const FTSENT *found, const char *name, struct error *err)
{
    const struct stat *status = found->fts_statp;
    char target[PATH_MAX] = "", facts[3 * PATH_MAX];
    bool is_file = S_ISREG(status->st_mode);
    CLEANUP(closep) int fd = is_file ? open(found->fts_path, O_RDONLY | O_CLOEXEC) : -1;
    if (is_file ? fd < 0 : S_ISLNK(status->st_mode) && readlink(found->fts_path, target, sizeof target - 1) < 0)
        return error_errno(err, -errno, "cannot read it");

    CLEANUP(tar_entry_freep) struct archive_entry *entry = archive_entry_new();
    long long size = is_file ? status->st_size : 0;
    (void)text_format(facts, sizeof facts, "%o %lld %zu %s%s", status->st_mode, size, strlen(name), name, target);
    if (!entry || !EVP_DigestUpdate(packing->hash, facts, strlen(facts) + 1))
        return error_no_memory(err);
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, status->st_mode);
    archive_entry_set_size(entry, size);
    archive_entry_set_mtime(entry, status->st_mtime, 0);
    archive_entry_copy_symlink(entry, *target ? target : NULL);
    if (archive_write_header(packing->out, entry) != ARCHIVE_OK)
        return tar_fail(packing->out, err);
    return is_file ? file_hash(fd, packing->hash, packing->out, err) : 0;
}

/* Whether the pattern may match something inside the directory. */
static bool leads_through(const char *pattern, const char *directory)
{
    size_t size = strcspn(pattern, "/");
    for (const char *c = directory; *c; c++)
        if (*c == '/' && pattern[size])
            size += 1 + strcspn(pattern + size + 1, "/");
    char start[PATH_MAX];
    (void)text_format(start, sizeof start, "%.*s", (int)size, pattern);
    return strstr(start, "**") || (pattern[size] && context_path_matches(start, directory, &(const char *){ NULL }));
}

/* A link that a source names, or passes through, is followed. It must not bring in the user's other files. */
static int link_follow(struct packing *packing, FTSENT *found, struct error *err)
{
    char target[PATH_MAX];
    if (!realpath(found->fts_path, target))
        return error_errno(err, -errno, "cannot follow the link");
    const char *below = text_after(target, packing->top);
    if (!below || (*below && *below != '/' && strcmp(packing->top, "/") != 0))
        return error_refuse(err, ERROR_INVALID, "it is a link to outside the context");
    return fts_set(packing->tree, found, FTS_FOLLOW) < 0 ? error_errno(err, -errno, "cannot follow the link") : 0;
}

static int entry_visit(struct packing *packing, FTSENT *found, const char *name, struct error *err)
{
    bool is_taken = false, is_named = false, is_on_way = false;
    for (size_t i = 0; i < packing->count; i++) {
        const char *below = NULL;
        is_taken |= context_path_matches(packing->patterns[i], name, &below);
        is_named |= below && !*below;
        is_on_way |= leads_through(packing->patterns[i], name);
    }
    const struct ignore *ignore = &packing->context->ignore;
    bool is_excluded = ignore_excludes(ignore, name);
    if ((!is_taken && !is_on_way) || (is_excluded && !ignore->has_exceptions))
        return fts_set(packing->tree, found, FTS_SKIP) < 0 ? error_errno(err, -errno, "cannot pass it over") : 0;

    if (found->fts_errno && !is_excluded)
        return error_errno(err, -found->fts_errno, "cannot read it");
    if (found->fts_info == FTS_SL && !is_excluded && (is_named || !is_taken))
        return link_follow(packing, found, err);
    bool is_plain = found->fts_info == FTS_F || found->fts_info == FTS_D || found->fts_info == FTS_SL;
    return is_taken && !is_excluded && is_plain ? entry_write(packing, found, name, err) : 0;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

int context_pack(const struct build_context *context, size_t count, const char *const *patterns, int fd,
                 EVP_MD_CTX *hash, struct error *err)
{
    CLEANUP(packing_clear) struct packing packing = { context, count, patterns, hash };
    if (!realpath(context->directory, packing.top) ||
        !(packing.tree = fts_open((char *[]){ packing.top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, by_name)))
        return error_errno(err, -errno, "cannot read %s", context->directory);
    if (!(packing.out = archive_write_new()))
        return error_no_memory(err);
    archive_write_set_format_gnutar(packing.out);
    if (archive_write_open_fd(packing.out, fd) != ARCHIVE_OK)
        return tar_fail(packing.out, err);

    for (FTSENT *found; (found = fts_read(packing.tree));) {
        const char *name = found->fts_path + strlen(packing.top);
        name += *name == '/';
        int r = found->fts_level == 0 || found->fts_info == FTS_DP ? 0 : entry_visit(&packing, found, name, err);
        if (r < 0)
            return error_wrap(err, r, "%s", name);
    }
    return archive_write_close(packing.out) == ARCHIVE_OK ? 0 : tar_fail(packing.out, err);
}
