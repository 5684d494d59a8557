/* The request for a build, in either dialect. */
#include "lib/cleanup.h"
#include "services/api/e2b/templates/recipe_spec.h"
#include "services/api/http/json_text.h"
#include "services/api/spec/build_spec.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

static void check_recipe(const Bus__Recipe *recipe)
{
    assert(!!*recipe->from_image + !!*recipe->from_archive + !!*recipe->from_template <= 1);
    CLEANUP(message_freep) Bus__Recipe *sent = message_copy(&recipe->base);
    assert(sent && sent->n_steps == recipe->n_steps);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(json_decrefp) json_t *body = NULL;
    if (json_text_parse((struct span){ data, size }, &body, &err) < 0)
        return 0;

    CLEANUP(build_spec_clear) struct build_spec spec = { 0 };
    if (build_spec_parse(body, &spec, &err) == 0)
        check_recipe(spec.recipe);
    else
        assert(err.kind != ERROR_INTERNAL);

    CLEANUP(message_freep) Bus__Recipe *recipe = NULL;
    if (e2b_recipe_spec_parse(body, &recipe, &(struct build_login){ 0 }, &err) == 0)
        check_recipe(recipe);
    else
        assert(err.kind != ERROR_INTERNAL);
    return 0;
}
