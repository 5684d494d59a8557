#include "cli/host/record.h"

#include "lib/cleanup.h"
#include "lib/fs.h"

#include <string.h>

#define FORMAT 1
/* The record of a pool grows by 200 bytes with each credential that it gives out. */
#define RECORD_MAX_BYTES ((size_t)16 << 20)

int record_save(const char *path, json_t *record, mode_t mode)
{
    if (json_object_set_new(record, "format", json_integer(FORMAT)) < 0)
        return -ENOMEM;
    CLEANUP(freep) char *text = json_dumps(record, 0);
    return text ? fs_replace(path, text, strlen(text), mode) : -ENOMEM;
}

int record_load(const char *path, json_t **out)
{
    CLEANUP(freep) char *text = NULL;
    size_t size;
    int r = fs_read(path, RECORD_MAX_BYTES, &text, &size);
    if (r < 0)
        return r;

    json_auto_t *record = json_loadb(text, size, 0, NULL);
    if (json_integer_value(json_object_get(record, "format")) != FORMAT)
        return -EBADMSG;
    *out = TAKE(record);
    return 0;
}
