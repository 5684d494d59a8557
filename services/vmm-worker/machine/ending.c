#include "services/vmm-worker/machine/ending.h"

#include "lib/text.h"

#include <string.h>

#define QUOTE_SIZE 200

static const char *quote_line(const char *line, char out[QUOTE_SIZE])
{
    return text_escape(line, strcspn(line, "\n"), out, QUOTE_SIZE);
}

static const char *last_line(const char *text)
{
    size_t end = strlen(text);
    while (end > 0 && text[end - 1] == '\n')
        end--;
    const char *newline = memrchr(text, '\n', end);
    return newline ? newline + 1 : text;
}

/* What the host saw comes first, since a guest can print anything. */
const char *ending_explain(const struct ending *ending, struct error *cause)
{
    char quote[QUOTE_SIZE];
    if (ending->oom_kills > 0) {
        error_set(cause, -EIO, "the VMM ran out of memory and the host killed it");
        return "out_of_memory";
    }
    if (ending->exit_code > 128) {
        error_set(cause, -EIO, "the VMM was killed by signal %d", ending->exit_code - 128);
        return "vmm_exited";
    }
    if (ending->exit_code > 0) {
        error_set(cause, -EIO, "the VMM exited with status %d: %s", ending->exit_code,
                  quote_line(last_line(ending->console), quote));
        return "vmm_exited";
    }

    const char *panic = strstr(ending->console, "Kernel panic");
    if (panic) {
        /* These two read the same whatever brought them about. The first place shown is that of the fault. */
        bool is_vague = strstr(panic, "Attempted to kill init") || strstr(panic, "Fatal exception");
        const char *place = is_vague ? strstr(ending->console, "RIP: ") : NULL;
        char place_quote[QUOTE_SIZE];
        error_set(cause, -EIO, "the guest's kernel panicked: %s%s%s", quote_line(panic, quote), place ? "; " : "",
                  place ? quote_line(place, place_quote) : "");
        return "kernel_panic";
    }
    if (ending->exit_code == 0 || strstr(ending->console, "reboot: ")) {
        error_set(cause, -EIO, "the guest powered off or rebooted");
        return "guest_shutdown";
    }
    quote_line(last_line(ending->console), quote);
    error_set(cause, -EIO, "the VMM has ended%s%s", quote[0] ? ", and last printed: " : "", quote);
    return "vmm_exited";
}
