/* A walk through a tree: depth first, by name. It follows a link only at the top. */
#pragma once

#include <fts.h>

/* NULL and errno on failure. */
FTS *walk_open(const char *path, int fts_options);
void walk_closep(FTS **walk);
