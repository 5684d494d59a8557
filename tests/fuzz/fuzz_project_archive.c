/* No archive puts a path outside the project, or in a .git, into a commit. The bytes are tried as an archive, and as
 * the name of an entry, because mutated bytes would mostly die at tar's checksum. */
#include "cli/project/import.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <archive.h>
#include <archive_entry.h>
#include <assert.h>
#include <string.h>

static void import_check(int fd)
{
    static const char *const forbidden[] = { "//", "/./", "/../", "/.git/" };
    CLEANUP(fclosep) FILE *out = fopen("/dev/null", "we");
    json_auto_t *names = json_object();
    (void)import_write(fd, (struct import){ "refs/a", "", names }, out, &(struct error){ 0 });

    const char *name = NULL;
    json_t *unused = NULL;
    json_object_foreach (names, name, unused) {
        char enclosed[PATH_MAX + 2];
        (void)snprintf(enclosed, sizeof enclosed, "/%s/", name);
        for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
            assert(!strcasestr(enclosed, forbidden[i]));
    }
}

static void archive_make(const char *name, int fd)
{
    struct archive *out = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0644);
    archive_entry_set_size(entry, 0);
    if (archive_write_set_format_gnutar(out) != ARCHIVE_OK || archive_write_open_fd(out, fd) != ARCHIVE_OK)
        abort();
    (void)archive_write_header(out, entry);
    archive_entry_free(entry);
    archive_free(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(closep) int raw = -1;
    CLEANUP(closep) int made = -1;
    CLEANUP(freep) char *name = strndup(size ? (const char *)data : "", size);
    if (!name || scratch_bytes(data, size, &raw, &err) < 0 || scratch_bytes(NULL, 0, &made, &err) < 0)
        abort();
    import_check(raw);
    archive_make(name, made);
    import_check(made);
    return 0;
}
