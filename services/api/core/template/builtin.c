#include "services/api/core/template/builtin.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/dockerfile/dockerfile.h"
#include "lib/text.h"
#include "services/api/core/template/build.h"

#include <string.h>

#define AWAIT_MS ((uint64_t)30 * 60 * 1000)

/* Each template's directory, as a JSON object of the files' texts. */
static const char directories_json[] =
#include "builtin-templates.inc"
    ;

static json_t *directories;

static void load_directories(void)
{
    directories = json_loads(directories_json, 0, NULL);
}

static const json_t *directory_of(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_directories);
    return json_object_get(directories, name);
}

bool builtin_exists(const char *name)
{
    return directory_of(name);
}

/* Their COPY steps name one file each, whose text goes into the recipe. */
static int inline_files(const json_t *directory, Bus__Recipe *recipe, struct error *err)
{
    for (size_t i = 0; i < recipe->n_steps; i++) {
        Bus__Step *step = recipe->steps[i];
        if (step->kind != BUS__STEP__KIND__COPY)
            continue;
        const char *text = json_string_value(json_object_get(directory, step->words[0]));
        if (!text || step->n_words != 2)
            return error_set(err, -ENOENT, "%s: the built-in template has no such file", step->title);
        step->kind = BUS__STEP__KIND__WRITE;
        if (step_add_word(step, step->words[1]) < 0 || string_set(&step->words[1], text) < 0)
            return error_no_memory(err);
    }
    return 0;
}

/* A root that the operator has prepared holds the packages already, and the recipe then needs no network. */
static int make_recipe(const struct template_ref *template, Bus__Recipe **out, struct digest *digest, struct error *err)
{
    const json_t *directory = directory_of(template->name);
    const json_t *dockerfile = json_object_get(directory, "Dockerfile");
    char root[TEMPLATE_NAME_SIZE];
    (void)text_format(root, sizeof(root), "%s" PREPARED_ROOT_SUFFIX, template->name);
    struct host_template prepared, base;
    int r = host_template_read(template->core, root, &prepared, err);
    if (r == 0)
        r = host_template_read(template->core, "base", &base, err);
    if (r == 0)
        r = dockerfile_parse(
            (struct span){ (const uint8_t *)json_string_value(dockerfile), json_string_length(dockerfile) }, NULL, out,
            err);
    if (r == 0)
        r = inline_files(directory, *out, err);
    if (r == 0 && !prepared.exists)
        r = recipe_open_network(*out, err);
    if (r < 0)
        return r;

    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (string_set(&(*out)->from_image, "") < 0 ||
        string_set(&(*out)->from_template, prepared.exists ? root : "base") < 0 ||
        message_pack(&(*out)->base, &packed) < 0)
        return error_no_memory(err);
    /* So it is built again after an upgrade. */
    char facts[256];
    (void)text_format(facts, sizeof(facts), "%s %s %s", digest_of(packed.data, packed.len).hex, prepared.digest,
                      base.machine_key);
    *digest = digest_of(facts, strlen(facts));
    return 0;
}

static int copy_build(const Bus__Build *build, Bus__Build **out, struct error *err)
{
    *out = message_copy(&build->base);
    return *out ? 0 : error_no_memory(err);
}

/* Of several who ask at once, all get the same build, and one starts it. */
static int build_once(const struct template_ref *template, Bus__Build *wanted, const Bus__Recipe *recipe, int client_fd,
                      Bus__Build **out, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    int r = build_open(template, wanted, &record, err);
    if (r < 0)
        return r;
    const Bus__Build *joined = wanted;
    for (size_t i = 0; i < record->n_builds; i++)
        if (!build_has_ended(record->builds[i]) &&
            strcmp(record->builds[i]->builtin_digest, wanted->builtin_digest) == 0 &&
            strings_have(record->builds[i]->n_tags, record->builds[i]->tags, wanted->tags[0]))
            joined = record->builds[i];

    CLEANUP(message_freep) Bus__BuildView *view = NULL;
    const char *id = joined->id;
    if (joined->state == BUS__BUILD__STATE__WAITING)
        r = build_start(template, id, recipe, (struct build_login){ 0 }, err);
    if (r >= 0 || err->kind == ERROR_CONFLICT)
        r = build_await(template, id, client_fd, deadline_in(AWAIT_MS), &view, err);
    if (r < 0)
        return r;
    if (!build_has_ended(view->build))
        return error_refuse(err, ERROR_TIMEOUT, "the template '%s' is still being built, as %s", template->name, id);
    if (view->build->state == BUS__BUILD__STATE__FAILED)
        return error_refuse(err, ERROR_PRECONDITION, "cannot build the template '%s': %s", template->name,
                            view->build->outcome->failure);
    return copy_build(view->build, out, err);
}

static int builtin_build(const struct template_ref *template, const Bus__OwnTemplate *record,
                         const Bus__Resources *size, int client_fd, Bus__Build **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Recipe *recipe = NULL;
    struct digest digest;
    int r = make_recipe(template, &recipe, &digest, err);
    if (r < 0)
        return r;
    for (size_t i = 0; record && i < record->n_tags; i++) {
        const Bus__Build *build = template_pick(record, record->tags[i]->name);
        bool is_wanted = build && (size ? resources_fit(build->outcome->resources, size) : !build->resources);
        if (is_wanted && strcmp(build->builtin_digest, digest.hex) == 0)
            return copy_build(build, out, err);
    }

    char id[ID_SIZE], tag[TEMPLATE_TAG_SIZE] = "latest";
    id_generate("", id);
    if (size)
        (void)text_format(tag, sizeof(tag), "size-%u-%u-%u", size->vcpu, size->memory_mib, size->disk_mib);
    Bus__Build wanted = BUS__BUILD__INIT;
    wanted.id = id;
    wanted.resources = (Bus__Resources *)size;
    wanted.tags = (const char *[]){ tag };
    wanted.n_tags = 1;
    wanted.builtin_digest = digest.hex;
    return build_once(template, &wanted, recipe, client_fd, out, err);
}

int builtin_or_own_build(const struct template_ref *template, const char *tag, const Bus__Resources *size,
                         int client_fd, Bus__Build **out, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    bool may_be_builtin = template_tag_is_usual(tag) && builtin_exists(template->name);
    int r = template_read(template, &record, err);
    if (r < 0 && (err->kind != ERROR_NOT_FOUND || !may_be_builtin))
        return r;
    const Bus__Build *build = record ? template_pick(record, tag) : NULL;
    if (may_be_builtin && (!build || *build->builtin_digest))
        return builtin_build(template, record, size, client_fd, out, err);
    return build ? copy_build(build, out, err) : template_refuse_tag(template, tag, err);
}
