#include "cli/output/report.h"

#include "cli/output/line.h"

void report(const char *format, ...)
{
    progress_clear();
    (void)fflush(stdout);

    va_list arguments;
    va_start(arguments, format);
    line_vwrite(stderr, "berth: ", "\n", format, arguments);
    va_end(arguments);
}
