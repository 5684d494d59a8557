/* Fields that are objects of the client's own keys, such as env and metadata. */
#pragma once

#include "services/api/json/arena.h"
#include "services/api/json/field.h"

struct map_limits {
    size_t entries;
    size_t key_bytes;
    size_t text_bytes;  /* For a value that is a string. */
    size_t total_bytes; /* For the keys and the strings together. */
};

struct map_entry {
    const char *key;
    const json_t *value;
};

/* Gives the entries in the order of their keys, so that equal maps make equal messages. An absent map has none. */
int field_map(const json_t *object, const char *name, const struct map_limits *limits, struct arena *arena,
              struct map_entry **out, size_t *count, struct error *err);
