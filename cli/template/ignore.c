#include "cli/template/ignore.h"

#include "lib/cleanup.h"
#include "lib/context_path.h"
#include "lib/text.h"

#include <string.h>

#define BLANKS " \t\r"

void ignore_clear(struct ignore *ignore)
{
    for (size_t i = 0; i < ignore->count; i++)
        free(ignore->rules[i].pattern);
    free(ignore->rules);
}

static int add_rule(struct ignore *ignore, char *line)
{
    for (size_t size = strlen(line); size > 0 && strchr(BLANKS, line[size - 1]);)
        line[--size] = '\0';
    line += strspn(line, BLANKS);
    bool is_exception = *line == '!';
    line += is_exception;
    /* A pattern that leads outside can match nothing. */
    char clean[PATH_MAX];
    if (context_path_clean(line + strspn(line, BLANKS), clean) < 0 || !*clean)
        return 0;

    struct ignore_rule *rules = reallocarray(ignore->rules, ignore->count + 1, sizeof(*rules));
    if (!rules)
        return -ENOMEM;
    ignore->rules = rules;
    rules[ignore->count] = (struct ignore_rule){ strdup(clean), is_exception };
    ignore->has_exceptions |= is_exception;
    return rules[ignore->count++].pattern ? 0 : -ENOMEM;
}

int ignore_parse(struct span text, struct ignore *out, struct error *err)
{
    CLEANUP(freep) char *copy = strndup(text.size ? (const char *)text.data : "", text.size);
    if (!copy)
        return error_no_memory(err);
    char *rest = strncmp(copy, BYTE_ORDER_MARK, 3) == 0 ? copy + 3 : copy;
    for (char *line; (line = strsep(&rest, "\n"));)
        if (*line != '#' && add_rule(out, line) < 0)
            return error_no_memory(err);
    return 0;
}

bool ignore_excludes(const struct ignore *ignore, const char *path)
{
    for (size_t i = ignore->count; i-- > 0;)
        if (context_path_matches(ignore->rules[i].pattern, path, &(const char *){ NULL }))
            return !ignore->rules[i].is_exception;
    return false;
}
