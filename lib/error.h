/* A failure that a person will read. Functions return 0 or a negative errno, and fill one of these beside it. */
#pragma once

#include <errno.h>
#include <stddef.h>

/* What the failure means to a client. The numbers travel on the bus and are stored: only append. */
enum error_kind {
    ERROR_INTERNAL = 0,
    ERROR_INVALID = 1,
    ERROR_UNAUTHORIZED = 2,
    ERROR_FORBIDDEN = 3,
    ERROR_NOT_FOUND = 4,
    ERROR_CONFLICT = 5,
    ERROR_IDEMPOTENCY = 6,
    ERROR_PRECONDITION = 7,
    ERROR_QUOTA = 8,
    ERROR_RATE = 9,
    ERROR_CAPACITY = 10,
    ERROR_UNAVAILABLE = 11,
    ERROR_TIMEOUT = 12,
    ERROR_MOVED = 13,       /* Ask the directory again. Never shown to a client. */
    ERROR_WRONG_SHAPE = 14, /* Well-formed JSON of the wrong type. */
    ERROR_TOO_LARGE = 15,
    ERROR_KIND_COUNT,
};

#define ERROR_DETAILS_MAX 3

/* Declare as `struct error err = { 0 };`. */
struct error {
    enum error_kind kind;
    char message[512];
    size_t detail_count;
    struct error_detail {
        char key[16];
        char value[80];
    } details[ERROR_DETAILS_MAX];
};

/* Use these through the macros below. */
void error_format(struct error *err, enum error_kind kind, int code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void error_prefix(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Visible here so that compilers and analysers know that a failure is never 0. */
static inline int error_negative(int code)
{
    return code < 0 ? code : -EIO;
}

static inline int error_kind_code(enum error_kind kind)
{
    switch (kind) {
    case ERROR_INVALID:
    case ERROR_WRONG_SHAPE:
        return -EINVAL;
    case ERROR_NOT_FOUND:
        return -ENOENT;
    case ERROR_TIMEOUT:
        return -ETIMEDOUT;
    case ERROR_TOO_LARGE:
        return -EMSGSIZE;
    default:
        return -EIO;
    }
}

/* Our own failure. Evaluates to `code`, a negative errno. -ENOSPC and -ETIMEDOUT get their kinds. */
#define error_set(err, code, ...)                                                                                      \
    __extension__({                                                                                                    \
        int set_ = error_negative(code);                                                                               \
        error_format(err, error_code_kind(set_), 0, __VA_ARGS__);                                                      \
        set_;                                                                                                          \
    })

/* The same, with ": " and the code's text after the message: error_errno(err, -errno, "cannot open %s", path). */
#define error_errno(err, code, ...)                                                                                    \
    __extension__({                                                                                                    \
        int errno_ = error_negative(code);                                                                             \
        error_format(err, error_code_kind(errno_), errno_, __VA_ARGS__);                                               \
        errno_;                                                                                                        \
    })

#define error_no_memory(err) error_set(err, -ENOMEM, "out of memory")

/* A refusal that the client can act on. Evaluates to a negative errno; callers test err->kind. */
#define error_refuse(err, kind, ...) (error_format(err, kind, 0, __VA_ARGS__), error_kind_code(kind))

/* Puts "CONTEXT: " before the message, keeps the rest, and evaluates to `code`. */
#define error_wrap(err, code, ...) (error_prefix(err, __VA_ARGS__), error_negative(code))

enum error_kind error_code_kind(int code);

/* Adds a machine-readable detail, after the message is set. */
void error_add_detail(struct error *err, const char *key, const char *value);

/* NULL if there is none. */
const char *error_get_detail(const struct error *err, const char *key);
