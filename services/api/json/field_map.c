#include "services/api/json/field_map.h"

#include <stdlib.h>
#include <string.h>

static int compare_keys(const void *a, const void *b)
{
    const struct map_entry *left = a, *right = b;
    return strcmp(left->key, right->key);
}

int field_map(const json_t *object, const char *name, const struct map_limits *limits, struct arena *arena,
              struct map_entry **out, size_t *count, struct error *err)
{
    json_t *map = NULL;
    int r = field_object(object, name, &map, err);
    if (r < 0)
        return r;
    if (json_object_size(map) > limits->entries)
        return field_refuse(err, name, "has more than %zu entries", limits->entries);
    struct map_entry *entries = arena_alloc(arena, json_object_size(map), sizeof(*entries));
    if (!entries)
        return error_no_memory(err);

    size_t used = 0, total_bytes = 0;
    const char *key;
    json_t *value;
    json_object_foreach (map, key, value) {
        if (!key[0] || strlen(key) > limits->key_bytes)
            return field_refuse(err, name, "must have keys of 1 to %zu bytes", limits->key_bytes);
        if (json_string_length(value) > limits->text_bytes)
            return field_refuse(err, name, "has a value longer than %zu bytes, at '%s'", limits->text_bytes, key);
        total_bytes += strlen(key) + json_string_length(value);
        entries[used++] = (struct map_entry){ key, value };
    }
    if (total_bytes > limits->total_bytes)
        return field_refuse(err, name, "holds more than %zu bytes in all", limits->total_bytes);

    qsort(entries, used, sizeof(*entries), compare_keys);
    *out = entries;
    *count = used;
    return 0;
}
