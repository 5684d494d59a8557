#include "lib/log.h"

#include "lib/deadline.h"
#include "lib/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static const char *const level_names[] = { "error", "warn", "info", "debug" };
static const char *program_name = "berth";
static enum log_level threshold = LOG_LEVEL_INFO;

void log_init(const char *program, enum log_level level)
{
    program_name = program;
    threshold = level;
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    int saved = errno;

    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    uint64_t now_ms = clock_unix_ms();
    time_t seconds = (time_t)(now_ms / 1000);
    struct tm utc;
    char stamp[32];
    (void)strftime(stamp, sizeof(stamp), "%FT%T", gmtime_r(&seconds, &utc));

    char escaped[2048];
    text_escape(message, strlen(message), escaped, sizeof(escaped));
    (void)fprintf(stderr, "%s.%03uZ %s %s: %s\n", stamp, (unsigned)(now_ms % 1000), program_name, level_names[level],
                  escaped);
    errno = saved;
}
