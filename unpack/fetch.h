/* One GET, made by the sandbox's curl. Like all of a guest's traffic it passes the gateway. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"

#include <stdbool.h>
#include <sys/types.h>

#define FETCH_OPTIONS_MAX 12

struct fetch {
    pid_t pid;
    int body_fd, report_fd;
    /* Once it has finished. */
    unsigned status;
    bool was_redirected;
    char challenge[2048];
};

/* Declare as `CLEANUP(fetch_clear) struct fetch fetch = FETCH_INIT;`. */
#define FETCH_INIT                                                                                                     \
    {                                                                                                                  \
        .body_fd = -1, .report_fd = -1                                                                                 \
    }

/* `options` are curl's, and end with NULL. Redirects are followed, and take no login to another host. */
int fetch_start(struct fetch *fetch, const char *url, bool allows_http, const char *const *options, struct error *err);

/* Stops reading the body. It fails only if no answer came, or the body broke off before it was left. */
int fetch_finish(struct fetch *fetch, struct error *err);
void fetch_clear(struct fetch *fetch);

/* Reads a descriptor to its end. */
int read_document(int fd, size_t max_bytes, struct buffer *out, struct error *err);
