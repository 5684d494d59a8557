/* A Dockerfile, and the expansion of each word in it. */
#include "lib/cleanup.h"
#include "lib/dockerfile/dockerfile.h"
#include "lib/word.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static const char *look_up(const void *context, const char *name)
{
    (void)context;
    return *name == 'U' ? NULL : *name == 'E' ? "" : "a 'value'";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    json_auto_t *arguments = json_pack("{ss}", "GIVEN", "it's \"$5\"\\");
    CLEANUP(message_freep) Bus__Recipe *recipe = NULL;
    if (dockerfile_parse((struct span){ data, size }, arguments, &recipe, &err) < 0) {
        assert(err.kind == ERROR_INVALID && strstr(err.message, "Dockerfile"));
        return 0;
    }
    assert(*recipe->from_image && recipe->n_steps <= RECIPE_STEPS_MAX);
    for (size_t i = 0; i < 2 * recipe->n_steps; i++) {
        const Bus__Step *step = recipe->steps[i / 2];
        assert(*step->title && !strchr(step->title, '\n'));
        for (size_t j = 0; j < step->n_words; j++) {
            CLEANUP(freep) char *word = NULL;
            if (word_expand(step->words[j], i % 2 ? WORD_QUOTED : WORD_PLAIN, (struct word_scope){ look_up }, &word,
                            &err) == 0)
                assert(strpbrk(step->words[j], "$\\\"'") || strcmp(word, step->words[j]) == 0);
        }
    }
    return 0;
}
