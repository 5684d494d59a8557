/* The parts that a policy's rules and grants share. Names are paths, as in field.h, and results point into the JSON
 * and the arena. An absent field leaves its result as it was. */
#pragma once

#include "services/api/json/arena.h"
#include "services/api/json/field.h"

struct field_path {
    char text[128];
};

/* PARENT.KEY and PARENT[INDEX]. */
struct field_path field_path_key(const char *parent, const char *key);
struct field_path field_path_index(const char *parent, size_t index);

/* `value`, which is called `name`, must be an object with no key but these. A misspelt one might have narrowed it. */
int terms_check_keys(json_t *value, const char *name, const char *const *keys, struct error *err);

enum host_form {
    HOST_EXACT = 1,
    HOST_WILDCARD = 2,
};

/* `forms` are those that the field may have. */
int terms_host(const json_t *object, const char *name, unsigned forms, struct arena *arena, const char **out,
               struct error *err);
int terms_host_text(const char *text, const char *name, unsigned forms, struct arena *arena, const char **out,
                    struct error *err);
int terms_methods(const json_t *object, const char *name, struct arena *arena, size_t *count, const char ***out,
                  struct error *err);
int terms_path_prefix(const json_t *object, const char *name, const char **out, struct error *err);

/* Whether a grant may set the header, which the field `name` gives. */
int terms_check_header(const char *header, const char *name, struct error *err);
