/* A command line as bash hands it over, and after a NUL the text that is to finish its last word. */
#include "cli/completion/typing.h"
#include "cli/help/spelling.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *line = calloc(size + 2, 1);
    if (size > 0)
        memcpy(line, data, size);
    const char *rest = line + strlen(line) + 1;

    struct spelling spelling = { line };
    spelling_offer(&spelling, rest, strlen(rest));
    assert(!spelling.best || (spelling.best_distance == 0) == (strcmp(line, rest) == 0));

    CLEANUP(typing_clear) struct typing before = { 0 };
    CLEANUP(buffer_clear) struct buffer keys = { 0 };
    assert(typing_parse(line, &before) == 0 && before.word_count > 0 && !before.words[before.word_count]);
    if (typing_continue(&before, rest, &keys) < 0)
        return 0;

    /* The keys add that text to the word, and change nothing else. */
    CLEANUP(buffer_clear) struct buffer longer = { 0 };
    CLEANUP(typing_clear) struct typing after = { 0 };
    assert(buffer_printf(&longer, "%s%s", line, (const char *)keys.data) == 0);
    assert(typing_parse((const char *)longer.data, &after) == 0);
    assert(after.word_count == before.word_count && after.open_quote == before.open_quote);
    assert(after.has_redirection == before.has_redirection && !after.ends_in_escape);
    size_t last = before.word_count - 1;
    assert(strcmp(after.words[last] + strlen(before.words[last]), rest) == 0);
    return 0;
}
