#include "cli/copy/tally.h"

#include "cli/output/progress.h"
#include "lib/deadline.h"

#include <fts.h>
#include <stddef.h>
#include <sys/stat.h>

#define FIRST_SHOW_MS 1000

void tally_expect_tree(struct tally *tally, const char *path)
{
    char *paths[] = { (char *)path, NULL };
    FTS *walk = progress_is_visible() ? fts_open(paths, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
    if (!walk)
        return;
    /* A file with several names is sent once. */
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F && entry->fts_statp->st_nlink > 0)
            tally->total_bytes += (uint64_t)entry->fts_statp->st_size / entry->fts_statp->st_nlink;
    (void)fts_close(walk);
}

void tally_add(struct tally *tally, uint64_t size_bytes)
{
    tally->size_bytes += size_bytes;
    uint64_t now_ms = clock_monotonic_ms();
    if (tally->show_at_ms == 0)
        tally->show_at_ms = now_ms + FIRST_SHOW_MS;
    if (!tally->is_quiet && now_ms >= tally->show_at_ms)
        progress_bytes("Copying", tally->size_bytes, tally->total_bytes);
}
