#include "services/api/e2b/envd/watcher.h"

#include "lib/text.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

struct envd_watcher_id envd_watcher_format(const struct envd_watcher *watcher)
{
    struct envd_watcher_id id;
    (void)text_format(id.text, sizeof(id.text), "%s.%zu%s", watcher->stream.text, watcher->root_bytes,
                      watcher->includes_entries ? ".entries" : "");
    return id;
}

int envd_watcher_parse(const char *text, struct envd_watcher *out)
{
    struct envd_watcher_id copy;
    (void)text_copy(copy.text, sizeof(copy.text), text);
    char *rest = copy.text;
    const char *stream = strsep(&rest, ".");
    const char *root = strsep(&rest, ".");

    struct envd_watcher watcher = { .includes_entries = rest != NULL };
    uint64_t root_bytes = 0;
    if (!root || !text_after(stream, "watch_") || session_id_parse(stream, &watcher.stream) < 0 ||
        text_to_u64(root, PATH_MAX, &root_bytes) < 0)
        return -EINVAL;
    watcher.root_bytes = root_bytes;
    if (strcmp(envd_watcher_format(&watcher).text, text) != 0)
        return -EINVAL;
    *out = watcher;
    return 0;
}
