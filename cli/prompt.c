#include "cli/prompt.h"

#include "cli/output/line.h"
#include "cli/terminal.h"

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define VALUE_MAX_BYTES 8192

static int input_read(const char *prompt, char *out, size_t capacity, size_t *size, struct error *err)
{
    bool is_typed = isatty(STDIN_FILENO);
    int r = is_typed ? terminal_hide_typing(err) : 0;
    if (r == 0 && is_typed)
        line_write(stderr, "%s: ", prompt);

    while (r == 0 && *size < capacity) {
        ssize_t count = read(STDIN_FILENO, out + *size, capacity - *size);
        if (count < 0)
            r = error_errno(err, -errno, "cannot read the value");
        if (count <= 0)
            break;
        *size += (size_t)count;
        if (is_typed && out[*size - 1] == '\n')
            break;
    }
    terminal_restore();
    return r;
}

int prompt_secret(const char *prompt, json_t **out, struct error *err)
{
    char value[VALUE_MAX_BYTES + sizeof "\r\n"];
    size_t size = 0;
    int r = input_read(prompt, value, sizeof value, &size, err);
    if (r < 0)
        return r;

    /* The line's end that echo or an editor adds. */
    if (size > 0 && value[size - 1] == '\n')
        size -= size > 1 && value[size - 2] == '\r' ? 2 : 1;
    if (size > 0 && size <= VALUE_MAX_BYTES && !memchr(value, '\0', size))
        *out = json_stringn(value, size);
    if (!*out)
        return error_refuse(err, ERROR_INVALID, "the value, read from standard input, must be 1 to %d bytes of text",
                            VALUE_MAX_BYTES);
    return 0;
}
