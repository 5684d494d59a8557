#include "unpack/oci.h"

#include "lib/cleanup.h"
#include "lib/image_name.h"
#include "lib/text.h"

#include <jansson.h>
#include <string.h>

#ifdef __x86_64__
#define ARCHITECTURE "amd64"
#else
#error "name this architecture as images do"
#endif

static const char *text_of(const json_t *object, const char *name, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text && *text ? text : fallback;
}

/* What names no platform is for any. */
static bool runs_here(const json_t *platform)
{
    return strcmp(text_of(platform, "os", "linux"), "linux") == 0 &&
           strcmp(text_of(platform, "architecture", ARCHITECTURE), ARCHITECTURE) == 0;
}

/* A descriptor, or with `is_file` a string. */
static int read_name(const json_t *value, bool is_file, struct blob_name *out, struct error *err)
{
    const char *name = is_file ? json_string_value(value) : text_of(value, "digest", NULL);
    if (!name || (!is_file && !image_digest_is_valid(name)) || text_copy(out->text, sizeof(out->text), name) < 0)
        return error_set(err, -EBADMSG, "its manifest names a part by %s", is_file ? "no path" : "no SHA-256 digest");
    return 0;
}

static int choose_manifest(const json_t *choices, struct oci_manifest *out, struct error *err)
{
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (runs_here(json_object_get(json_array_get(choices, i), "platform")))
            return read_name(json_array_get(choices, i), false, &out->next, err);
    return error_set(err, -ENOEXEC, "it has no variant for linux/" ARCHITECTURE);
}

int oci_manifest_parse(struct span text, struct oci_manifest *out, struct error *err)
{
    json_auto_t *document = json_loadb((const char *)text.data, text.size, 0, NULL);
    const json_t *choices = json_object_get(document, "manifests");
    *out = (struct oci_manifest){ .is_index = json_is_array(choices) };
    if (out->is_index)
        return choose_manifest(choices, out, err);

    bool is_saved = json_is_array(document);
    if (json_array_size(document) > 1)
        return error_set(err, -EINVAL, "it holds %zu images, and must hold one", json_array_size(document));
    const json_t *manifest = is_saved ? json_array_get(document, 0) : document;
    const json_t *layers = json_object_get(manifest, is_saved ? "Layers" : "layers");
    if (!json_is_array(layers))
        return error_set(err, -EBADMSG, "its manifest is not one of OCI or of Docker's schema 2");
    if (json_array_size(layers) > OCI_LAYERS_MAX)
        return error_set(err, -E2BIG, "it has more than %d layers", OCI_LAYERS_MAX);

    int r = read_name(json_object_get(manifest, is_saved ? "Config" : "config"), is_saved, &out->next, err);
    for (size_t i = 0; r == 0 && i < json_array_size(layers); i++)
        r = read_name(json_array_get(layers, i), is_saved, &out->layers[out->layer_count++], err);
    return r;
}

static int read_command(const json_t *words, Bus__Settings__Command **out)
{
    if (json_array_size(words) == 0)
        return 0;
    Bus__Settings__Command *command = *out = message_new(&bus__settings__command__descriptor);
    if (!command)
        return -ENOMEM;
    command->is_argv = true;
    for (size_t i = 0; i < json_array_size(words); i++) {
        const json_t *word = json_array_get(words, i);
        if (json_is_string(word) &&
            strings_add(&command->n_words, &command->words, json_string_value(word), json_string_length(word)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_variables(const json_t *entries, Bus__Settings *settings)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i));
        const char *sign = entry ? strchr(entry, '=') : NULL;
        if (!sign || sign == entry)
            continue;
        CLEANUP(freep) char *name = strndup(entry, (size_t)(sign - entry));
        if (!name || variables_set(&settings->n_env, &settings->env, name, sign + 1) < 0)
            return -ENOMEM;
    }
    return 0;
}

int oci_config_parse(struct span text, Bus__Settings *settings, struct error *err)
{
    json_auto_t *document = json_loadb((const char *)text.data, text.size, 0, NULL);
    if (!json_is_object(document))
        return error_set(err, -EBADMSG, "its configuration is not a JSON object");
    if (!runs_here(document))
        return error_set(err, -ENOEXEC, "it is for %.20s/%.20s, and sandboxes run linux/" ARCHITECTURE,
                         text_of(document, "os", "linux"), text_of(document, "architecture", ARCHITECTURE));

    const json_t *config = json_object_get(document, "config");
    if (json_array_size(json_object_get(config, "Env")) > RECIPE_VARIABLES_MAX)
        return error_set(err, -E2BIG, "it sets more than %d variables", RECIPE_VARIABLES_MAX);
    if (read_variables(json_object_get(config, "Env"), settings) < 0 ||
        string_set(&settings->user, text_of(config, "User", "")) < 0 ||
        string_set(&settings->workdir, text_of(config, "WorkingDir", "")) < 0 ||
        read_command(json_object_get(config, "Shell"), &settings->shell) < 0 ||
        read_command(json_object_get(config, "Entrypoint"), &settings->entrypoint) < 0)
        return error_no_memory(err);
    return 0;
}

/* Reads a token or a quoted string, and returns what follows it. NULL if it is cut short or does not fit. */
static const char *read_value(const char *text, char *out, size_t out_size)
{
    bool is_quoted = *text == '"';
    size_t size = 0;
    for (text += is_quoted; *text && *text != (is_quoted ? '"' : ','); text++) {
        text += is_quoted && *text == '\\' && text[1];
        if (size + 1 == out_size)
            return NULL;
        out[size++] = *text;
    }
    out[size] = '\0';
    return is_quoted && !*text ? NULL : text + is_quoted;
}

int oci_challenge_parse(const char *text, struct oci_challenge *out, struct error *err)
{
    *out = (struct oci_challenge){ .is_bearer = strncasecmp(text, "Bearer ", strlen("Bearer ")) == 0 };
    if (!out->is_bearer && strncasecmp(text, "Basic", strlen("Basic")) == 0)
        return 0;

    for (const char *next = out->is_bearer ? strchr(text, ' ') : NULL; next && strchr(next, '=');) {
        const char *name = next + strspn(next, ", ");
        const char *value = strchr(name, '=') + 1;
        char ignored[1024];
        if (strncasecmp(name, "realm=", strlen("realm=")) == 0)
            next = read_value(value, out->realm, sizeof(out->realm));
        else if (strncasecmp(name, "service=", strlen("service=")) == 0)
            next = read_value(value, out->service, sizeof(out->service));
        else
            next = read_value(value, ignored, sizeof(ignored));
        if (!next)
            *out = (struct oci_challenge){ 0 };
    }
    return *out->realm ? 0 : error_set(err, -EPROTO, "the registry asks for a login of an unknown kind: %.100s", text);
}
