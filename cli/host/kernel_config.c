#include "cli/host/kernel_config.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <archive.h>
#include <limits.h>
#include <string.h>
#include <sys/utsname.h>

#define CONFIG_MAX_BYTES ((size_t)1 << 20)
#define BLOCK_BYTES 65536

static void reader_freep(struct archive **reader)
{
    archive_read_free(*reader);
}

/* The text of a file that may be compressed, from malloc, or NULL. */
static char *text_load(const char *path)
{
    CLEANUP(reader_freep) struct archive *reader = archive_read_new();
    CLEANUP(freep) char *text = calloc(1, CONFIG_MAX_BYTES + 1);
    struct archive_entry *entry;
    if (!reader || !text || archive_read_support_filter_gzip(reader) != ARCHIVE_OK ||
        archive_read_support_format_raw(reader) != ARCHIVE_OK ||
        archive_read_open_filename(reader, path, BLOCK_BYTES) != ARCHIVE_OK ||
        archive_read_next_header(reader, &entry) != ARCHIVE_OK ||
        archive_read_data(reader, text, CONFIG_MAX_BYTES) <= 0)
        return NULL;
    return TAKE(text);
}

const char *kernel_config_find_missing(const char *const *options)
{
    struct utsname host;
    uname(&host);
    char path[PATH_MAX];
    (void)text_format(path, sizeof path, "/boot/config-%s", host.release);
    CLEANUP(freep) char *config = text_load(access(path, R_OK) == 0 ? path : "/proc/config.gz");

    /* An option that is off has no such line, only a comment. */
    for (; config && *options; options++) {
        char line[64];
        (void)text_format(line, sizeof line, "\nCONFIG_%s=", *options);
        if (!strstr(config, line))
            return *options;
    }
    return NULL;
}
