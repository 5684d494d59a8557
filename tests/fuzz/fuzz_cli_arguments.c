/* A command line, one word to a line, through every parser that words reach. No verb is run. */
#include "cli/copy/location.h"
#include "cli/output/size.h"
#include "cli/verbs/request.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

#define WORDS_MAX 32

static void word_check(const char *word)
{
    struct error err = { 0 };
    uint64_t mib = 0;
    if (size_parse_mib(word, &mib) == 0)
        assert(mib > 0 && mib <= UINT32_MAX);

    json_auto_t *entry = NULL;
    json_auto_t *grant = NULL;
    json_auto_t *policy = NULL;
    (void)policy_allow_parse(word, &entry, &err);
    (void)policy_secret_parse(word, &grant, &err);
    (void)policy_document_parse("word", (struct span){ (const uint8_t *)word, strlen(word) }, &policy, &err);

    struct location location;
    struct place place;
    struct node directory = { .kind = NODE_DIRECTORY, .path = "x" };
    if (location_parse(word, &location, &err) == 0 &&
        place_choose(&location, NODE_DIRECTORY, &location, &directory, &place, &err) == 0)
        assert(!strchr(place.name, '/') && strcmp(place.name, "..") != 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *text = strndup(size ? (const char *)data : "", size);
    char *argv[WORDS_MAX + 1] = { 0 };
    int argc = 0;
    for (char *rest = text; rest && argc < WORDS_MAX; argc++) {
        argv[argc] = strsep(&rest, "\n");
        word_check(argv[argc]);
    }
    const struct command *command = argc ? command_find(argv[0]) : NULL;

    struct error err = { 0 };
    CLEANUP(arguments_clear) struct arguments args = { 0 };
    if (!command || arguments_parse(command, argc, argv, &args, &err) < 0 || args.wants_help)
        return 0;
    assert(args.operand_count >= command->operands_min && args.operand_count <= command->operands_max);
    assert(!args.operands[args.operand_count]);

    json_auto_t *sandbox = NULL;
    json_auto_t *process = NULL;
    /* That would read a file. */
    if (!arguments_has(&args, &option_policy))
        (void)request_for_sandbox(&args, &sandbox, &err);
    (void)request_for_command(&args, args.operands, &process, &err);
    return 0;
}
