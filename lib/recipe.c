#include "lib/recipe.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <stdarg.h>
#include <string.h>

#define TITLE_MAX_BYTES 120

Bus__Build *template_find_build(const Bus__OwnTemplate *template, const char *id)
{
    for (size_t i = 0; i < template->n_builds; i++)
        if (strcmp(template->builds[i]->id, id) == 0)
            return template->builds[i];
    return NULL;
}

Bus__Tag *template_find_tag(const Bus__OwnTemplate *template, const char *name)
{
    for (size_t i = 0; i < template->n_tags; i++)
        if (strcmp(template->tags[i]->name, name) == 0)
            return template->tags[i];
    return NULL;
}

bool upload_key_is_valid(const char *key)
{
    return strlen(key) == 64 && strspn(key, "0123456789abcdef") == 64;
}

void *message_new(const ProtobufCMessageDescriptor *type)
{
    void *message = malloc(type->sizeof_message);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

/* Takes the entry, which may be NULL. */
static void *list_append(size_t *count, void ***list, void *entry)
{
    void **longer = entry ? reallocarray(*list, *count + 1, sizeof(void *)) : NULL;
    if (!longer) {
        free(entry);
        return NULL;
    }
    *list = longer;
    return longer[(*count)++] = entry;
}

void *message_append(size_t *count, void *list, const ProtobufCMessageDescriptor *type)
{
    return list_append(count, list, message_new(type));
}

void message_remove(size_t *count, void *list, size_t index)
{
    void **entries = *(void ***)list;
    message_free(entries[index]);
    memmove(&entries[index], &entries[index + 1], (--*count - index) * sizeof(void *));
}

int string_set(const char **field, const char *text)
{
    char *copy = strdup(text);
    if (!copy)
        return -ENOMEM;
    if (*field != protobuf_c_empty_string)
        free((void *)*field);
    *field = copy;
    return 0;
}

int strings_add(size_t *count, const char ***list, const char *text, size_t size)
{
    return list_append(count, (void ***)list, strndup(text, size)) ? 0 : -ENOMEM;
}

bool strings_have(size_t count, const char *const *list, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(list[i], text) == 0)
            return true;
    return false;
}

int step_add_word(Bus__Step *step, const char *word)
{
    return strings_add(&step->n_words, &step->words, word, strlen(word));
}

Bus__Step *recipe_add_step(Bus__Recipe *recipe, Bus__Step__Kind kind, const char *label, const char *const *words)
{
    Bus__Step *step = message_append(&recipe->n_steps, &recipe->steps, &bus__step__descriptor);
    if (!step || string_set(&step->label, label) < 0)
        return NULL;
    step->kind = kind;
    for (; words && *words; words++)
        if (step_add_word(step, *words) < 0)
            return NULL;
    return step;
}

int step_set_title(Bus__Step *step, const char *format, ...)
{
    char text[4 * TITLE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    char title[TITLE_MAX_BYTES + sizeof("...")];
    size_t size = 0;
    const char *next = text + strspn(text, " \t\r\n");
    while (*next) {
        size_t blanks = strspn(next, " \t\r\n");
        size_t length = blanks ? 1 : text_utf8_length(next, strlen(next));
        if (length == 0 || size + length > TITLE_MAX_BYTES)
            break;
        memcpy(title + size, blanks ? " " : next, length);
        next += blanks ? blanks : length;
        size += blanks && !*next ? 0 : length;
    }
    (void)text_copy(title + size, sizeof(title) - size, *next ? "..." : "");
    return string_set(&step->title, title);
}

static Guest__Variable *variables_find(size_t count, Guest__Variable *const *list, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(list[i]->name, name) == 0)
            return list[i];
    return NULL;
}

const char *variables_get(size_t count, Guest__Variable *const *list, const char *name)
{
    const Guest__Variable *variable = variables_find(count, list, name);
    return variable ? variable->value : NULL;
}

int variables_set(size_t *count, Guest__Variable ***list, const char *name, const char *value)
{
    Guest__Variable *variable = variables_find(*count, *list, name);
    if (!variable) {
        variable = message_append(count, list, &guest__variable__descriptor);
        if (!variable || string_set(&variable->name, name) < 0)
            return -ENOMEM;
    }
    return string_set(&variable->value, value);
}
