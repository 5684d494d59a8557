/* A conversation with QEMU's monitor. QEMU may be hung or taken over, so every wait and every message is bounded. */
#pragma once

#include "lib/buffer.h"
#include "lib/deadline.h"
#include "lib/error.h"
#include "lib/reader.h"

#include <jansson.h>

#define QMP_MESSAGE_MAX_BYTES ((size_t)64 * 1024)

/* Declare as `CLEANUP(qmp_clear) struct qmp qmp = { .fd = -1 };`. */
struct qmp {
    int fd;
    struct deadline deadline; /* For all of it. */
    struct buffer input;
    json_int_t last_id;
    char migration[16]; /* The status in the latest MIGRATION event. */
};

/* Takes a new non-blocking connection. */
int qmp_init(struct qmp *qmp, int fd, struct deadline deadline, struct error *err);
void qmp_clear(struct qmp *qmp);

/* Takes `arguments`. They and `result` may be NULL. */
int qmp_call(struct qmp *qmp, const char *command, json_t *arguments, json_t **result, struct error *err);

/* Waits for a migration to complete. The `events` capability must be on. */
int qmp_await_migration(struct qmp *qmp, struct error *err);

/* Takes one message from the bytes. -EAGAIN: it is incomplete, and nothing was consumed. */
int qmp_parse(struct reader *in, json_t **out);
