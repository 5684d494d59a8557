#include "guest/files/walk.h"

#include <string.h>

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

FTS *walk_open(const char *path, int fts_options)
{
    char *const paths[] = { (char *)path, NULL };
    /* The working directory is shared by all threads. */
    return fts_open(paths, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | fts_options, compare_names);
}

void walk_closep(FTS **walk)
{
    if (*walk)
        (void)fts_close(*walk);
}
