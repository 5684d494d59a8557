/* One line for each event, on stderr. Control characters are escaped, so anyone's text may be passed.
 * Guests and clients can cause warnings and errors at will, so of those with one format the first 100 are written and
 * then one a second, which says how many were left out. */
#pragma once

#include <stdint.h>

enum log_level { LOG_LEVEL_ERROR, LOG_LEVEL_WARN, LOG_LEVEL_INFO, LOG_LEVEL_DEBUG };

/* All of it is escaped already. `request_id` may be empty. */
struct log_entry {
    const char *time, *program, *level, *request_id, *message;
};

typedef void log_printer(const struct log_entry *entry);
log_printer log_print_text, log_print_json;

void log_init(const char *program, enum log_level level, log_printer *print);
void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* How many lines of the level have been written or left out. */
uint64_t log_count(enum log_level level);

#define REQUEST_ID_SIZE 129

/* Names the client's request that this thread works for, or with NULL none. Its lines then show the ID, and its calls
 * on the bus carry it to the next service. */
void log_set_request(const char *id);
const char *log_get_request(void);
