#include "services/api/spec/build_spec.h"

#include "lib/cleanup.h"
#include "lib/dockerfile/dockerfile.h"
#include "lib/image_name.h"
#include "services/api/json/field.h"

#include <string.h>

#define LINE_MAX_BYTES 65536
#define KEY_BYTES 64
#define READY_TIMEOUT_MAX_MS ((uint64_t)60 * 60 * 1000)

void build_spec_clear(struct build_spec *spec)
{
    message_freep(&spec->recipe);
}

int build_spec_tags(const json_t *body, const char *name, const char *tags[TEMPLATE_TAGS_MAX], size_t *count,
                    struct error *err)
{
    json_t *given = NULL;
    int r = field_array(body, name, TEMPLATE_TAGS_MAX - *count, &given, err);
    for (size_t i = 0; r == 0 && i < json_array_size(given); i++) {
        const char *tag = json_string_value(json_array_get(given, i));
        if (!tag)
            return field_wrong_shape(err, name, "an array of strings");
        if (!strings_have(*count, tags, tag))
            tags[(*count)++] = tag;
    }
    return r;
}

static int assign_uploads(const json_t *body, Bus__Recipe *recipe, struct error *err)
{
    const char *context = "";
    json_t *copies = NULL;
    if (field_text(body, "context", KEY_BYTES, &context, err) < 0 ||
        field_array(body, "copies", RECIPE_STEPS_MAX, &copies, err) < 0)
        return -EINVAL;
    size_t count = 0;
    for (size_t i = 0; i < recipe->n_steps; i++) {
        Bus__Step *step = recipe->steps[i];
        if (step->kind != BUS__STEP__KIND__COPY)
            continue;
        const char *own = json_string_value(json_array_get(copies, count++));
        if (!own && !*context)
            return field_refuse(err, "context", "is needed for %s", step->title);
        if (string_set(&step->upload, own ? own : context) < 0)
            return error_no_memory(err);
    }
    if (copies && json_array_size(copies) != count)
        return field_refuse(err, "copies", "must have an entry for each COPY and ADD of files, %zu in all", count);
    return 0;
}

static int parse_dockerfile(const json_t *body, Bus__Recipe **out, struct error *err)
{
    const char *text = NULL, *name;
    json_t *arguments = NULL, *value;
    if (field_text(body, "dockerfile", DOCKERFILE_MAX_BYTES, &text, err) < 0 ||
        field_object(body, "build_args", &arguments, err) < 0)
        return -EINVAL;
    json_object_foreach (arguments, name, value)
        if (!json_is_string(value))
            return field_wrong_shape(err, "build_args", "an object of strings");
    if (!text)
        return (*out = message_new(&bus__recipe__descriptor)) ? 0 : error_no_memory(err);

    int r = dockerfile_parse((struct span){ (const uint8_t *)text, strlen(text) }, arguments, out, err);
    if (r == 0)
        r = recipe_set_origin(*out, (*out)->from_image, err);
    return r < 0 ? r : assign_uploads(body, *out, err);
}

/* Any of these stands in for a Dockerfile's FROM. */
static int parse_origin(const json_t *body, Bus__Recipe *recipe, struct error *err)
{
    const char *image = "", *archive = "", *template = "";
    if (field_text(body, "from_image", IMAGE_NAME_MAX_BYTES, &image, err) < 0 ||
        field_text(body, "from_archive", KEY_BYTES, &archive, err) < 0 ||
        field_text(body, "from_template", TEMPLATE_NAME_SIZE + TEMPLATE_TAG_SIZE - 1, &template, err) < 0)
        return -EINVAL;
    int count = !!*image + !!*archive + !!*template;
    if (count == 0 && field_get(body, "dockerfile"))
        return 0;
    if (count != 1)
        return error_refuse(err, ERROR_INVALID,
                            "a build needs a dockerfile, or just one of from_image, from_archive and from_template");
    if (string_set(&recipe->from_label, "") < 0 || string_set(&recipe->from_image, "") < 0 ||
        string_set(&recipe->from_archive, archive) < 0 || string_set(&recipe->from_template, template) < 0)
        return error_no_memory(err);
    return *image ? recipe_set_origin(recipe, image, err) : 0;
}

/* A line for the shell, or an array of arguments. An empty array is no command. */
static int parse_command(const json_t *body, const char *name, Bus__Step__Kind kind, Bus__Recipe *recipe,
                         struct error *err)
{
    const json_t *given = field_get(body, name);
    if (!json_is_array(given)) {
        const char *line = NULL;
        int r = field_text(body, name, LINE_MAX_BYTES, &line, err);
        return r < 0 || !line ? r : recipe_add_line(recipe, kind, line, err);
    }
    Bus__Step *step = recipe_add_step(recipe, kind, "finalize", NULL);
    if (!step)
        return error_no_memory(err);
    step->is_argv = true;
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *word = json_string_value(json_array_get(given, i));
        if (!word)
            return field_wrong_shape(err, name, "a string, or an array of strings");
        if (step_add_word(step, word) < 0)
            return error_no_memory(err);
    }
    /* Or the Dockerfile's CMD would follow these arguments. */
    if (kind == BUS__STEP__KIND__ENTRYPOINT && !recipe_add_step(recipe, BUS__STEP__KIND__CMD, "finalize", NULL))
        return error_no_memory(err);
    return 0;
}

static int parse_login(const json_t *body, struct build_login *login, struct error *err)
{
    json_t *given = NULL;
    if (field_object(body, "registry", &given, err) < 0 ||
        (given &&
         (field_require(given, "registry.username", err) < 0 || field_require(given, "registry.password", err) < 0)) ||
        field_text(given, "registry.username", BUILD_LOGIN_MAX_BYTES, &login->username, err) < 0 ||
        field_text(given, "registry.password", BUILD_LOGIN_MAX_BYTES, &login->password, err) < 0)
        return -EINVAL;
    return 0;
}

int build_spec_parse(const json_t *body, struct build_spec *out, struct error *err)
{
    int r = parse_dockerfile(body, &out->recipe, err);
    if (r < 0)
        return r;
    Bus__Recipe *recipe = out->recipe;
    bool skips_cache = false;
    if (parse_origin(body, recipe, err) < 0 || parse_login(body, &out->login, err) < 0 ||
        parse_command(body, "start_command", BUS__STEP__KIND__ENTRYPOINT, recipe, err) < 0 ||
        parse_command(body, "ready_command", BUS__STEP__KIND__READY, recipe, err) < 0 ||
        field_u32(body, "ready_port", 1, UINT16_MAX, &recipe->ready_port, err) < 0 ||
        field_duration_ms(body, "ready_timeout", &recipe->ready_timeout_ms, err) < 0 ||
        field_flag(body, "no_cache", &skips_cache, err) < 0 ||
        build_spec_tags(body, "tags", out->tags, &out->tag_count, err) < 0)
        return error_kind_code(err->kind);
    if (recipe->ready_timeout_ms > READY_TIMEOUT_MAX_MS)
        return field_refuse(err, "ready_timeout", "is at most 1h");
    recipe->skips_cache = skips_cache;
    if (out->tag_count == 0)
        out->tags[out->tag_count++] = "latest";
    return recipe_check(recipe, err);
}
