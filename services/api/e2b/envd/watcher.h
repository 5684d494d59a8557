/* A watch's ID for a client that polls it. It holds all that an API needs to know, since an API keeps nothing. */
#pragma once

#include "lib/id.h"

struct envd_watcher {
    struct session_id stream;
    size_t root_bytes; /* The length of the watched directory's path, with which each event's begins. */
    bool includes_entries;
};

struct envd_watcher_id {
    char text[ID_SIZE + 16];
};

struct envd_watcher_id envd_watcher_format(const struct envd_watcher *watcher);

/* Returns -EINVAL for anything that envd_watcher_format() did not make. */
int envd_watcher_parse(const char *text, struct envd_watcher *out);
