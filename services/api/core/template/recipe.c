#include "services/api/core/template/recipe.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/image_name.h"
#include "lib/text.h"

#include <string.h>

#define RECIPE_MAX_BYTES ((size_t)1 << 20)

int recipe_check(const Bus__Recipe *recipe, struct error *err)
{
    if (bus__recipe__get_packed_size(recipe) > RECIPE_MAX_BYTES)
        return error_refuse(err, ERROR_INVALID, "a build's steps have at most %zu bytes", RECIPE_MAX_BYTES);
    if (*recipe->from_archive && !upload_key_is_valid(recipe->from_archive))
        return error_refuse(err, ERROR_INVALID, "an archive is named by its upload's key, of 64 hex digits");
    for (size_t i = 0; i < recipe->n_steps; i++)
        if (recipe->steps[i]->kind == BUS__STEP__KIND__COPY && !upload_key_is_valid(recipe->steps[i]->upload))
            return error_refuse(err, ERROR_INVALID, "%s: it needs its upload's key, of 64 hex digits",
                                recipe->steps[i]->title);
    return *recipe->from_image ? image_name_parse(recipe->from_image, &(struct image_name){ 0 }, err) : 0;
}

int recipe_open_network(Bus__Recipe *recipe, struct error *err)
{
    Bus__Policy policy = BUS__POLICY__INIT;
    policy.format = RECORD_FORMAT;
    policy.default_allows = true;
    Bus__NetworkPolicy network = BUS__NETWORK_POLICY__INIT;
    network.policy = &policy;
    network.document = OPEN_NETWORK_DOCUMENT;
    recipe->network = message_copy(&network.base);
    return recipe->network ? 0 : error_no_memory(err);
}

static const char *template_of_image(const char *word)
{
    static const char *const images[][2] = {
        { "base", "base" },
        { "e2bdev/base", "base" },
        { "e2bdev/code-interpreter", "code-interpreter" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(images); i++) {
        const char *tag = text_after(word, images[i][0]);
        if (tag && (!*tag || strcmp(tag, ":latest") == 0))
            return images[i][1];
    }
    return text_after(word, "template:");
}

int recipe_set_origin(Bus__Recipe *recipe, const char *word, struct error *err)
{
    const char *template = template_of_image(word);
    if (!*word || (template && !*template))
        return error_refuse(err, ERROR_INVALID, "the name of what to build from is empty");
    /* The image comes last, since the word may be that field. */
    if (string_set(&recipe->from_template, template ? template : "") < 0 ||
        string_set(&recipe->from_image, template || strcmp(word, "scratch") == 0 ? "" : word) < 0)
        return error_no_memory(err);
    return 0;
}

int recipe_add_line(Bus__Recipe *recipe, Bus__Step__Kind kind, const char *line, struct error *err)
{
    return recipe_add_step(recipe, kind, "finalize", (const char *[]){ line, NULL }) ? 0 : error_no_memory(err);
}
