#include "cli/completion/placeholder.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

static const struct placeholder known[] = {
    { VALUE_FILE, "FILE" },
    { VALUE_DIRECTORY, "DIR" },
    { VALUE_DIRECTORY, "CONTEXT" },
    { VALUE_SOURCE, "SOURCE" },
    { VALUE_DESTINATION, "DESTINATION" },
    { VALUE_SANDBOX, "SANDBOX" },
    { VALUE_SNAPSHOT, "SNAPSHOT" },
    { VALUE_SNAPSHOT, "FROM" },
    { VALUE_SNAPSHOT, "TO" },
    { VALUE_TEMPLATE, "TEMPLATE" },
    { VALUE_TEMPLATE, "TEMPLATE:TAG" },
    { VALUE_PROCESS, "PROCESS" },
    { VALUE_SECRET, "SECRET" },
    { VALUE_HOST, "HOST" },
    { VALUE_TENANT, "TENANT" },
};

/* Of the first word of the text. */
static struct placeholder placeholder_of(const char *text)
{
    struct placeholder found = { VALUE_OTHER };
    for (size_t length = 0; text && *text && *text != ' ' && length + 1 < sizeof found.text; text++)
        if (!strchr("[].", *text))
            found.text[length++] = *text;

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (strcmp(found.text, known[i].text) == 0)
            return known[i];
    found.kind = strchr(found.text, '|') ? VALUE_CHOICE : VALUE_OTHER;
    return found;
}

struct placeholder placeholder_of_operand(const struct command *command, size_t index)
{
    const char *word = index < command->operands_max ? command->operands : NULL;
    for (const char *space; word && (space = strchr(word, ' ')); word = space + 1)
        if (!text_after(word, "[--]") && index-- == 0)
            return placeholder_of(word);
    /* The last one stands for all that follow, if it says so. */
    return placeholder_of(word && (index == 0 || strstr(word, "...")) ? word : NULL);
}

struct placeholder placeholder_of_option(const struct command_option *option)
{
    return placeholder_of(option->value_name);
}

const char *placeholder_sandbox(const struct arguments *args)
{
    return placeholder_of_operand(args->command, 0).kind == VALUE_SANDBOX ? args->operands[0] : NULL;
}
