#include "lib/log.h"

#include "lib/deadline.h"
#include "lib/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define BURST_LINES 100
#define LINE_INTERVAL_MS 1000
#define SOURCES_MAX 256

/* The lines that have one format. There is no lock, since a forked child may log. */
static struct source {
    const char *_Atomic format;
    atomic_uint_fast64_t paid_until_ms;
    atomic_uint left_out_count;
} sources[SOURCES_MAX];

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

/* NULL if there are too many. */
static struct source *source_of(const char *format)
{
    for (size_t i = 0; i < SOURCES_MAX; i++) {
        const char *found = NULL;
        if (atomic_compare_exchange_strong(&sources[i].format, &found, format) || found == format)
            return &sources[i];
    }
    return NULL;
}

static bool source_may_write(struct source *source)
{
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t paid_until_ms = source->paid_until_ms;
    do {
        if (paid_until_ms > now_ms + (uint64_t)(BURST_LINES - 1) * LINE_INTERVAL_MS)
            return false;
    } while (!atomic_compare_exchange_weak(&source->paid_until_ms, &paid_until_ms,
                                           MAX(paid_until_ms, now_ms) + LINE_INTERVAL_MS));
    return true;
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    counts[level]++;
    struct source *source = level <= LOG_LEVEL_WARN ? source_of(format) : NULL;
    if (source && !source_may_write(source)) {
        source->left_out_count++;
        return;
    }
    int saved = errno;

    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    unsigned left_out_count = source ? atomic_exchange(&source->left_out_count, 0) : 0;
    size_t size = strlen(message);
    if (left_out_count > 0)
        (void)snprintf(&message[size], sizeof(message) - size, " (%u such lines were left out)", left_out_count);

    uint64_t now_ms = clock_unix_ms();
    time_t seconds = (time_t)(now_ms / 1000);
    struct tm utc;
    char stamp[32];
    size_t length = strftime(stamp, sizeof(stamp), "%FT%T", gmtime_r(&seconds, &utc));
    text_format(stamp + length, sizeof(stamp) - length, ".%03uZ", (unsigned)(now_ms % 1000));

    char escaped[2048];
    text_escape(message, strlen(message), escaped, sizeof(escaped));
    printer(&(struct log_entry){ stamp, program_name, level_names[level], request_id, escaped });
    errno = saved;
}
