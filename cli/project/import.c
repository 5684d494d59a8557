#include "cli/project/import.h"

#include "cli/project/entries.h"
#include "cli/project/git.h"
#include "cli/project/names.h"
#include "lib/cleanup.h"

#include <inttypes.h>

struct writing {
    struct import import;
    FILE *out;
};

/* For the inside of a C string, as git reads one. */
static void quoted_write(const char *text, FILE *out)
{
    for (const unsigned char *next = (const unsigned char *)text; *next; next++)
        (void)fprintf(out, *next < ' ' || *next > '~' || *next == '"' || *next == '\\' ? "\\%03o" : "%c", *next);
}

static int entry_write(void *context, const struct entry *entry, struct error *err)
{
    struct writing *writing = context;
    (void)fprintf(writing->out, "M %o inline \"", entry->mode);
    quoted_write(writing->import.prefix, writing->out);
    quoted_write(entry->path, writing->out);
    (void)fprintf(writing->out, "\"\ndata %" PRIu64 "\n", entry->size_bytes);
    int r = entry_copy(entry, writing->out, err);
    (void)fputc('\n', writing->out);
    return r == 0 && writing->import.names ? names_add(writing->import.names, entry->path, err) : r;
}

int import_write(int archive_fd, struct import import, FILE *out, struct error *err)
{
    (void)fprintf(out, "commit %s\ncommitter berth <> 0 +0000\ndata 0\n", import.ref);
    int r = entries_each(archive_fd, entry_write, &(struct writing){ import, out }, err);
    if (r == 0 && (fflush(out) != 0 || ferror(out)))
        return error_errno(err, -errno, "cannot write a temporary file");
    return r;
}

int import_commit(const struct scratch *repository, int archive_fd, struct import import, struct error *err)
{
    int fd = -1;
    int r = scratch_file(repository, &fd, err);
    if (r < 0)
        return r;
    CLEANUP(fclosep) FILE *commands = fdopen(fd, "w");
    if (!commands) {
        closep(&fd);
        return error_no_memory(err);
    }

    const struct git git = { repository->path, repository };
    r = import_write(archive_fd, import, commands, err);
    if (r == 0)
        r = git_run(git, GIT_ARGUMENTS("-c", "pack.compression=0", "fast-import", "--quiet", "--depth=0"), fd, -1, err);
    /* fast-import takes any name. This knows what other file systems would read as .git. */
    return r < 0 ? r : git_run(git, GIT_ARGUMENTS("read-tree", import.ref), -1, -1, err);
}
