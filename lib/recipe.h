/* The messages of proto/template.proto. They are made piece by piece, in memory that message_free() gives back whole.
 * Functions return 0 or -ENOMEM, and leave what they were given fit to be freed. */
#pragma once

#include "lib/message.h"
#include "proto/template.pb-c.h"

#include <stdbool.h>

#define RECIPE_STEPS_MAX 256
#define RECIPE_VARIABLES_MAX 256

/* A host reports the root that was prepared for a built-in template under that template's name and this. */
#define PREPARED_ROOT_SUFFIX ".root"

#define SUBJECT_DEPOT "depot"
#define TEMPLATE_TAGS_MAX 64
#define BUILD_LEASE_MS 15000
#define UPLOAD_CHUNK_BYTES ((size_t)1 << 20)

static inline bool build_has_ended(const Bus__Build *build)
{
    return build->state == BUS__BUILD__STATE__READY || build->state == BUS__BUILD__STATE__FAILED;
}

/* NULL if the template has none. */
Bus__Build *template_find_build(const Bus__OwnTemplate *template, const char *id);
Bus__Tag *template_find_tag(const Bus__OwnTemplate *template, const char *name);

/* 64 hex digits in lower case. */
bool upload_key_is_valid(const char *key);

/* An empty message, or NULL. */
void *message_new(const ProtobufCMessageDescriptor *type);

/* Adds an empty message to a repeated field, whose array `list` points to. Returns it, or NULL. */
void *message_append(size_t *count, void *list, const ProtobufCMessageDescriptor *type);

/* Frees one entry of a repeated field of messages, and closes the gap. */
void message_remove(size_t *count, void *list, size_t index);

/* Gives a string field a copy of the text. */
int string_set(const char **field, const char *text);
int strings_add(size_t *count, const char ***list, const char *text, size_t size);
bool strings_have(size_t count, const char *const *list, const char *text);

/* `words` ends with NULL. Returns the step, or NULL. */
Bus__Step *recipe_add_step(Bus__Recipe *recipe, Bus__Step__Kind kind, const char *label, const char *const *words);
int step_add_word(Bus__Step *step, const char *word);

/* Sets the title to the text, on one line and cut short. */
int step_set_title(Bus__Step *step, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* NULL if it is not set. */
const char *variables_get(size_t count, Guest__Variable *const *list, const char *name);
int variables_set(size_t *count, Guest__Variable ***list, const char *name, const char *value);
