#include "lib/log.h"

#include "lib/deadline.h"
#include "lib/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static const char *const level_names[] = { "error", "warn", "info", "debug" };
static const char *program_name = "berth";
static enum log_level threshold = LOG_LEVEL_INFO;
static log_printer *printer = log_print_text;
static atomic_uint_fast64_t counts[LOG_LEVEL_DEBUG + 1];
static _Thread_local char request_id[REQUEST_ID_SIZE];

void log_init(const char *program, enum log_level level, log_printer *print)
{
    program_name = program;
    threshold = level;
    printer = print;
}

void log_print_text(const struct log_entry *entry)
{
    (void)fprintf(stderr, "%s %s %s: %s%s%s\n", entry->time, entry->program, entry->level, entry->request_id,
                  *entry->request_id ? ": " : "", entry->message);
}

uint64_t log_count(enum log_level level)
{
    return counts[level];
}

void log_set_request(const char *id)
{
    text_escape(id ? id : "", id ? strlen(id) : 0, request_id, sizeof(request_id));
}

const char *log_get_request(void)
{
    return request_id;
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
    size_t length = strftime(stamp, sizeof(stamp), "%FT%T", gmtime_r(&seconds, &utc));
    text_format(stamp + length, sizeof(stamp) - length, ".%03uZ", (unsigned)(now_ms % 1000));

    char escaped[2048];
    text_escape(message, strlen(message), escaped, sizeof(escaped));
    counts[level]++;
    printer(&(struct log_entry){ stamp, program_name, level_names[level], request_id, escaped });
    errno = saved;
}
