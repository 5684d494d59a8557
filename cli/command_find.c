/* Ways to search the table. */
#include "cli/command.h"
#include "lib/text.h"

#include <string.h>

const struct command *command_at(size_t index)
{
    for (const struct command_group *group = command_groups; group->title; group++)
        for (const struct command *const *command = group->commands; *command; command++)
            if (index-- == 0)
                return *command;
    return NULL;
}

const struct command *command_find(const char *name)
{
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++)
        if (strcmp(name, command->name) == 0 || (command->alias && strcmp(name, command->alias) == 0))
            break;
    return command;
}

const struct command *command_resolve(const char *first, const char *second, int *name_words)
{
    char both[64];
    const struct command *command = NULL;
    if (second && text_format(both, sizeof both, "%s %s", first, second) == 0)
        command = command_find(both);
    *name_words = command ? 2 : 1;
    return command ? command : command_find(first);
}

const char *command_name_in_family(const char *name, const char *family)
{
    const char *rest = text_after(name, family);
    return rest ? text_after(rest, " ") : NULL;
}

bool command_family_exists(const char *family)
{
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++)
        if (command_name_in_family(command->name, family))
            return true;
    return false;
}
