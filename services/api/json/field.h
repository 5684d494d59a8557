/* Reads the fields of a JSON request. `name` is the field's whole path, such as "resources.vcpu": its last part is
 * looked up in `object`, which may be NULL, and errors carry all of it as the detail `field`.
 * A field that is absent or null leaves `out` as it was. A wrong type is 422, and a value out of bounds 400. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"

#include <jansson.h>
#include <stdbool.h>

/* NULL if it is absent or null. */
json_t *field_get(const json_t *object, const char *name);

int field_require(const json_t *object, const char *name, struct error *err);
int field_text(const json_t *object, const char *name, size_t max_bytes, const char **out, struct error *err);
int field_flag(const json_t *object, const char *name, bool *out, struct error *err);
int field_number(const json_t *object, const char *name, uint64_t min, uint64_t max, uint64_t *out, struct error *err);
int field_u32(const json_t *object, const char *name, uint32_t min, uint32_t max, uint32_t *out, struct error *err);
int field_duration_ms(const json_t *object, const char *name, uint64_t *out, struct error *err);
int field_object(const json_t *object, const char *name, json_t **out, struct error *err);
int field_array(const json_t *object, const char *name, size_t max_count, json_t **out, struct error *err);

/* Gives the index in `choices`, which ends with NULL. */
int field_choice(const json_t *object, const char *name, const char *const *choices, unsigned *out, struct error *err);

/* The same for text from elsewhere, such as the query. */
int field_choose(const char *text, const char *name, const char *const *choices, unsigned *out, struct error *err);

/* Appends the decoded bytes, at most `max_bytes` of them. */
int field_base64(const json_t *object, const char *name, size_t max_bytes, struct buffer *out, struct error *err);

/* The 400 "NAME MESSAGE" with its detail, for a field or a query parameter. Both return -EINVAL. */
int field_refuse(struct error *err, const char *name, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* The 422 "NAME must be SHAPE". */
int field_wrong_shape(struct error *err, const char *name, const char *shape);

/* For JSON of our own, which needs no checks. `name` is a plain key. */
const char *field_text_or_empty(const json_t *object, const char *name);
