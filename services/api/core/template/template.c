#include "services/api/core/template/template.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/fleet.h"
#include "services/api/core/template/run.h"

#include <ctype.h>
#include <string.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

struct host_query {
    const char *name;
    struct host_template *found;
};

static int note_host(void *context, const void *record)
{
    const struct host_query *query = context;
    const Bus__Host *host = record;
    for (size_t i = 0; host->defaults && i < host->n_templates; i++) {
        const Bus__Template *template = host->templates[i];
        if (strcmp(template->name, query->name) != 0)
            continue;
        struct host_template *found = query->found;
        *found = (struct host_template){ true, .size_bytes = template->size_bytes, .defaults = BUS__RESOURCES__INIT };
        found->defaults.vcpu = host->defaults->vcpu;
        found->defaults.memory_mib = host->defaults->memory_mib;
        found->defaults.disk_mib = host->defaults->disk_mib;
        (void)text_copy(found->digest, sizeof(found->digest), template->digest);
        (void)text_copy(found->driver, sizeof(found->driver), host->driver);
        for (size_t j = 0; j < template->n_sizes; j++)
            if (template->sizes[j]->resources && resources_fit(template->sizes[j]->resources, host->defaults))
                (void)text_copy(found->machine_key, sizeof(found->machine_key), template->sizes[j]->snapshot_hash);
        return 0;
    }
    return 1;
}

int host_template_read(struct core *core, const char *name, struct host_template *out, struct error *err)
{
    *out = (struct host_template){ 0 };
    return fleet_visit(core, note_host, &(struct host_query){ name, out }, err);
}

bool template_is_prepared_root(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, PREPARED_ROOT_SUFFIX) == 0;
}

const char *template_plain_name(const char *name)
{
    static const char *const aliases[][2] = {
        { "seed", "base" },
        { "e2bdev/base", "base" },
        { "code-interpreter-v1", "code-interpreter" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
        if (strcmp(name, aliases[i][0]) == 0)
            return aliases[i][1];
    return name;
}

static bool is_word(const char *text)
{
    return isalnum((unsigned char)*text) && !text[strspn(text, NAME_CHARACTERS)];
}

int template_check_name(const struct template_ref *ref, struct error *err)
{
    if (!is_word(ref->name))
        return error_refuse(err, ERROR_INVALID,
                            "a template's name has letters, digits and ._-, and starts with a letter or a digit");
    struct host_template taken;
    int r = host_template_read(ref->core, ref->name, &taken, err);
    if (r == 0 && (taken.exists || template_plain_name(ref->name) != ref->name || template_is_prepared_root(ref->name)))
        return error_refuse(err, ERROR_INVALID, "the name '%s' is kept for a template of the operator's", ref->name);
    return r;
}

int template_check_tags(size_t count, const char *const *tags, struct error *err)
{
    if (count > TEMPLATE_TAGS_MAX)
        return error_refuse(err, ERROR_INVALID, "a template has at most %d tags", TEMPLATE_TAGS_MAX);
    for (size_t i = 0; i < count; i++)
        if (!is_word(tags[i]) || strlen(tags[i]) >= TEMPLATE_TAG_SIZE)
            return error_refuse(err, ERROR_INVALID,
                                "a tag has up to %d letters, digits and ._-, and starts with a letter or a digit",
                                TEMPLATE_TAG_SIZE - 1);
    return 0;
}

int template_read(const struct template_ref *ref, Bus__OwnTemplate **out, struct error *err)
{
    Bus__TemplateRef request = template_ref_message(ref);
    return depot_call(ref, "get", &request.base, &bus__own_template__descriptor, out, err);
}

int template_list(const struct template_ref *after, int (*visit)(void *context, const Bus__OwnTemplate *template),
                  void *context, struct error *err)
{
    for (struct template_ref last = *after;;) {
        Bus__TemplateRef request = template_ref_message(&last);
        CLEANUP(message_freep) Bus__OwnTemplates *page = NULL;
        int r = depot_call(&last, "list", &request.base, &bus__own_templates__descriptor, &page, err);
        if (r < 0 || page->n_templates == 0)
            return r;
        for (size_t i = 0; i < page->n_templates; i++)
            if ((r = visit(context, page->templates[i])) <= 0)
                return r < 0 ? error_errno(err, r, "cannot list the templates") : 0;
        (void)text_copy(last.name, sizeof(last.name), page->templates[page->n_templates - 1]->name);
    }
}

int template_delete(const struct template_ref *ref, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    int r = template_read(ref, &template, err);
    if (r < 0)
        return r;
    Bus__TemplateRef request = template_ref_message(ref);
    r = depot_call(ref, "delete", &request.base, &bus__empty__descriptor, NULL, err);
    /* The call was repeated, or another came first. */
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;
    for (size_t i = 0; i < template->n_builds; i++)
        if (!build_has_ended(template->builds[i]))
            bench_remove(ref, template->builds[i]->sandbox_id);
    return 0;
}

bool template_tag_is_usual(const char *tag)
{
    return !*tag || strcmp(tag, "latest") == 0 || strcmp(tag, "default") == 0;
}

const Bus__Build *template_pick(const Bus__OwnTemplate *template, const char *tag)
{
    const Bus__Tag *found = template_find_tag(template, *tag ? tag : "latest");
    if (!found && template_tag_is_usual(tag))
        found = template_find_tag(template, strcmp(tag, "default") == 0 ? "latest" : "default");
    const Bus__Build *build = template_find_build(template, found ? found->build_id : tag);
    return build && build->state == BUS__BUILD__STATE__READY && build->holds_layers ? build : NULL;
}

static int change_tags(const struct template_ref *ref, const char *build_id, size_t count, const char **tags,
                       Bus__OwnTemplate **out, struct error *err)
{
    Bus__TemplateRef named = template_ref_message(ref);
    Bus__TagRequest request = BUS__TAG_REQUEST__INIT;
    request.ref = &named;
    request.build_id = build_id;
    request.n_tags = count;
    request.tags = tags;
    int r = template_check_tags(count, tags, err);
    return r < 0 ? r : depot_call(ref, "tag", &request.base, &bus__own_template__descriptor, out, err);
}

int template_tag(const struct template_ref *ref, const char *source, size_t count, const char **tags,
                 Bus__OwnTemplate **out, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    int r = template_read(ref, &template, err);
    if (r < 0)
        return r;
    const Bus__Build *build = template_pick(template, source);
    return build ? change_tags(ref, build->id, count, tags, out, err) : template_refuse_tag(ref, source, err);
}

int template_untag(const struct template_ref *ref, size_t count, const char **tags, struct error *err)
{
    return change_tags(ref, "", count, tags, NULL, err);
}

int template_refuse_tag(const struct template_ref *ref, const char *tag, struct error *err)
{
    return error_refuse(err, ERROR_NOT_FOUND, "the template '%s' has no ready build tagged '%.128s'", ref->name,
                        *tag ? tag : "latest");
}
