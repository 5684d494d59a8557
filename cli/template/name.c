#include "cli/template/name.h"

#include "cli/command.h"
#include "lib/text.h"

#include <ctype.h>
#include <string.h>

#define CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static bool part_take(const char **text, char *out, size_t out_size)
{
    size_t size = strspn(*text, CHARACTERS);
    bool is_valid = isalnum((unsigned char)**text) && text_format(out, out_size, "%.*s", (int)size, *text) == 0;
    *text += size;
    return is_valid;
}

int template_name_parse(const char *text, struct template_name *out, struct error *err)
{
    *out = (struct template_name){ 0 };
    const char *rest = text;
    bool is_valid = part_take(&rest, out->name, sizeof out->name);
    if (is_valid && *rest == ':') {
        rest++;
        is_valid = part_take(&rest, out->tag, sizeof out->tag);
    }
    if (!is_valid || *rest)
        return usage_refuse(err,
                            "\"%.200s\" is not NAME or NAME:TAG: each has letters, digits and ._-, and starts with a "
                            "letter or a digit",
                            text);
    return 0;
}
