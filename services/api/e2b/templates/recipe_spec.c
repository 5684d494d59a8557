#include "services/api/e2b/templates/recipe_spec.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/image_name.h"
#include "lib/text.h"
#include "services/api/e2b/failure.h"
#include "services/api/json/field.h"

#include <string.h>

#define LINE_MAX_BYTES 65536
#define ARGUMENTS_MAX (2 * RECIPE_VARIABLES_MAX)
#define KEY_BYTES 64

static const char *argument(const json_t *arguments, size_t index)
{
    const char *text = json_string_value(json_array_get(arguments, index));
    return text ? text : "";
}

static int fill_run(Bus__Step *step, const json_t *arguments)
{
    int r = step_add_word(step, argument(arguments, 0));
    return r < 0 ? r : string_set(&step->user, argument(arguments, 1));
}

/* The SDK has applied any pattern already. What it chose goes into the destination as it lies below the pattern's
 * last plain directory. */
static int fill_copy(Bus__Step *step, const json_t *arguments)
{
    const char *source = argument(arguments, 0);
    size_t size = strcspn(source, "*?[{");
    if (source[size])
        while (size > 0 && source[size - 1] != '/')
            size--;
    /* It has taken a $ for a part of a name, too. */
    CLEANUP(buffer_clear) struct buffer word = { 0 };
    int r = buffer_printf(&word, "%s", "");
    for (size_t i = 0; r == 0 && i < size; i++)
        r = buffer_printf(&word, "%s%c", source[i] == '$' ? "\\" : "", source[i]);
    if (r < 0 || step_add_word(step, (const char *)word.data) < 0 || step_add_word(step, argument(arguments, 1)) < 0 ||
        string_set(&step->user, argument(arguments, 2)) < 0)
        return -ENOMEM;
    return string_set(&step->mode, argument(arguments, 3));
}

static int fill_words(Bus__Step *step, const json_t *arguments)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < json_array_size(arguments); i++)
        r = step_add_word(step, argument(arguments, i));
    return r;
}

static const char *const type_names[] = { "RUN", "COPY", "ENV", "WORKDIR", "USER", NULL };

static const struct step_type {
    Bus__Step__Kind kind;
    int (*fill)(Bus__Step *step, const json_t *arguments);
    size_t min, max;
    bool shows_second; /* In its title. A variable's value may be a secret. */
} types[] = {
    { BUS__STEP__KIND__RUN, fill_run, 1, 2 },
    { BUS__STEP__KIND__COPY, fill_copy, 2, 4, true },
    { BUS__STEP__KIND__ENV, fill_words, 2, (size_t)ARGUMENTS_MAX },
    { BUS__STEP__KIND__WORKDIR, fill_words, 1, 1 },
    { BUS__STEP__KIND__USER, fill_words, 1, 1 },
};

static int parse_step(const json_t *given, size_t number, Bus__Recipe *recipe, struct error *err)
{
    unsigned index = 0;
    json_t *arguments = NULL;
    const char *key = "";
    bool is_forced = false;
    if (field_require(given, "steps.type", err) < 0 || field_choice(given, "steps.type", type_names, &index, err) < 0 ||
        field_array(given, "steps.args", SIZE_MAX, &arguments, err) < 0 ||
        field_text(given, "steps.filesHash", KEY_BYTES, &key, err) < 0 ||
        field_flag(given, "steps.force", &is_forced, err) < 0)
        return -EINVAL;
    const struct step_type *type = &types[index];
    size_t count = json_array_size(arguments);
    if (count < type->min || count > type->max || (type->kind == BUS__STEP__KIND__ENV && count % 2 != 0))
        return field_refuse(err, "steps.args", "cannot be %zu in number for %s", count, type_names[index]);
    for (size_t i = 0; i < count; i++)
        if (!json_is_string(json_array_get(arguments, i)))
            return field_wrong_shape(err, "steps.args", "an array of strings");

    char label[16];
    (void)text_format(label, sizeof(label), "%zu", number);
    Bus__Step *step = recipe_add_step(recipe, type->kind, label, NULL);
    if (!step || type->fill(step, arguments) < 0 || string_set(&step->upload, key) < 0 ||
        step_set_title(step, "step %s, %s %s %s", label, type_names[index], argument(arguments, 0),
                       type->shows_second ? argument(arguments, 1) : "") < 0)
        return error_no_memory(err);
    step->skips_cache = is_forced;
    return 0;
}

static int parse_login(const json_t *body, struct build_login *login, struct error *err)
{
    enum { PLAIN, GCP, AWS };
    static const char *const kinds[] = { "registry", "gcp", "aws", NULL };
    json_t *given = NULL;
    unsigned kind = PLAIN;
    if (field_object(body, "fromImageRegistry", &given, err) < 0 ||
        field_choice(given, "fromImageRegistry.type", kinds, &kind, err) < 0)
        return -EINVAL;
    if (kind == AWS)
        return e2b_refuse_unsupported(err, "AWS keys for a registry (log in as AWS, with the password that "
                                           "`aws ecr get-login-password` prints)");
    /* Google's registries take a service account's key as this user's password. */
    login->username = kind == GCP ? "_json_key" : NULL;
    if (field_text(given, "fromImageRegistry.username", BUILD_LOGIN_MAX_BYTES, &login->username, err) < 0 ||
        field_text(given, kind == GCP ? "fromImageRegistry.serviceAccountJson" : "fromImageRegistry.password",
                   BUILD_LOGIN_MAX_BYTES, &login->password, err) < 0)
        return -EINVAL;
    return 0;
}

/* Whatever it starts from, a template of E2B's has the account `user`, and runs its commands with bash. */
static int parse_origin(const json_t *body, Bus__Recipe *recipe, struct error *err)
{
    const char *image = "base", *template = "";
    if (field_text(body, "fromImage", IMAGE_NAME_MAX_BYTES, &image, err) < 0 ||
        field_text(body, "fromTemplate", TEMPLATE_NAME_SIZE + TEMPLATE_TAG_SIZE - 1, &template, err) < 0 ||
        (!*template && recipe_set_origin(recipe, image, err) < 0))
        return error_kind_code(err->kind);
    char tagged[TEMPLATE_NAME_SIZE + TEMPLATE_TAG_SIZE + sizeof(":default")];
    bool is_bare = !strchr(template, ':') && strcmp(template, "base") != 0;
    (void)text_format(tagged, sizeof(tagged), "%s%s", template, is_bare ? ":default" : "");
    if (*template && string_set(&recipe->from_template, tagged) < 0)
        return error_no_memory(err);

    bool is_base = strcmp(recipe->from_template, "base") == 0;
    if ((!is_base && !recipe_add_step(recipe, BUS__STEP__KIND__ACCOUNT, "base", (const char *[]){ "user", NULL })) ||
        (!*recipe->from_template &&
         !recipe_add_step(recipe, BUS__STEP__KIND__USER, "base", (const char *[]){ "user", NULL })) ||
        !recipe_add_step(recipe, BUS__STEP__KIND__SHELL, "base", (const char *[]){ "/bin/bash", "-c", NULL }))
        return error_no_memory(err);
    return 0;
}

/* The SDKs' test for a port runs `ss`, which few images have. */
static uint32_t port_of_test(const char *line)
{
    const char *rest = text_after(line, "[ -n \"$(ss -Htuln sport = :");
    size_t size = rest ? strspn(rest, "0123456789") : 0;
    if (size == 0 || size > 5 || strcmp(rest + size, ")\" ]") != 0)
        return 0;
    unsigned long port = strtoul(rest, NULL, 10);
    return port <= UINT16_MAX ? (uint32_t)port : 0;
}

static int parse_start(const json_t *body, Bus__Recipe *recipe, struct error *err)
{
    const char *start = "", *ready = "";
    if (field_text(body, "startCmd", LINE_MAX_BYTES, &start, err) < 0 ||
        field_text(body, "readyCmd", LINE_MAX_BYTES, &ready, err) < 0)
        return -EINVAL;
    recipe->ready_port = port_of_test(ready);
    int r = *start ? recipe_add_line(recipe, BUS__STEP__KIND__ENTRYPOINT, start, err) : 0;
    return r < 0 || !*ready || recipe->ready_port ? r : recipe_add_line(recipe, BUS__STEP__KIND__READY, ready, err);
}

int e2b_recipe_spec_parse(const json_t *body, Bus__Recipe **out, struct build_login *login, struct error *err)
{
    CLEANUP(message_freep) Bus__Recipe *recipe = message_new(&bus__recipe__descriptor);
    if (!recipe)
        return error_no_memory(err);
    json_t *steps = NULL;
    bool is_forced = false;
    if (parse_origin(body, recipe, err) < 0 || parse_login(body, login, err) < 0 ||
        field_array(body, "steps", RECIPE_STEPS_MAX, &steps, err) < 0 || field_flag(body, "force", &is_forced, err) < 0)
        return error_kind_code(err->kind);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        int r = parse_step(json_array_get(steps, i), i + 1, recipe, err);
        if (r < 0)
            return error_wrap(err, r, "step %zu", i + 1);
    }
    recipe->skips_cache = is_forced;
    recipe->is_personal = true;
    int r = parse_start(body, recipe, err);
    if (r == 0)
        r = recipe_open_network(recipe, err);
    if (r == 0)
        *out = TAKE(recipe);
    return r;
}
