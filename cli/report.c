#include "cli/report.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

#define LINE_BYTES 2048
#define ERASE_LINE "\r\033[K"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

static atomic_bool progress_is_shown;

__attribute__((format(printf, 3, 0))) static void print_escaped(const char *before, const char *after,
                                                                const char *format, va_list arguments)
{
    char line[LINE_BYTES];
    char escaped[2 * LINE_BYTES];
    (void)vsnprintf(line, sizeof line, format, arguments);
    (void)fprintf(stderr, "%s%s%s", before, text_escape(line, strlen(line), escaped, sizeof escaped), after);
}

void report(const char *format, ...)
{
    progress_clear();
    (void)fflush(stdout);

    va_list arguments;
    va_start(arguments, format);
    print_escaped("berth: ", "\n", format, arguments);
    va_end(arguments);
}

void progress_show(const char *format, ...)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    progress_is_shown = true;

    /* A line that wrapped could not be erased. */
    va_list arguments;
    va_start(arguments, format);
    print_escaped(ERASE_LINE WRAP_OFF, WRAP_ON, format, arguments);
    va_end(arguments);
}

void progress_clear(void)
{
    if (atomic_exchange(&progress_is_shown, false))
        (void)fputs(ERASE_LINE, stderr);
}
