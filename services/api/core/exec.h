/* Runs a command to its end and gathers its output. A short one takes one round trip to the guest. */
#pragma once

#include "lib/buffer.h"
#include "services/api/core/guest.h"

/* Of stdout, and of stderr. The rest is read and dropped, as is what the tenant's share of memory has no room for. */
#define EXEC_OUTPUT_MAX_BYTES ((size_t)16 * 1024 * 1024)

struct exec_options {
    const char *stream;
    const Guest__Command *command; /* NULL to follow a stream that was started before. */
    struct span input;             /* Written while the output is read, and then closed. */
    uint64_t writer_id;
    /* If set, it is called once the command has started, and the guest keeps the output for other readers. */
    void (*started)(void *context);
    void *context;
};

/* Declare as `CLEANUP(exec_result_clear) struct exec_result result = { 0 };`. */
struct exec_result {
    struct buffer stdout_bytes, stderr_bytes;
    bool is_truncated;
    bool is_out_of_room;
    size_t held_bytes; /* On the ticket, until the reply has gone. */
    Guest__Exit *exit; /* NULL if the guest gave none. */
};

void exec_result_clear(struct exec_result *result);

/* If the client hangs up, the command runs on. */
int exec_run(const struct guest_ref *guest, const struct exec_options *options, struct exec_result *out,
             struct error *err);
