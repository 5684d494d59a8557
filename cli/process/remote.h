/* A process in a sandbox, seen from here: what its events say, and the signals that we pass to it. The transports,
 * stream.c and attach.c, feed it. */
#pragma once

#include "cli/client/client.h"
#include "lib/buffer.h"
#include "lib/id.h"
#include "lib/reader.h"

#include <jansson.h>

#define OUTLET_KEPT_MAX_BYTES ((size_t)16 * 1024 * 1024)

/* Where one of its two outputs goes. */
struct outlet {
    int fd; /* -1 to keep the output in memory. */
    /* If set, it gets the output instead. */
    int (*take)(void *context, struct span bytes, struct error *err);
    void *context;
    struct buffer kept;
    bool is_cut;              /* More came than is kept. */
    bool is_broken;           /* The reader has gone. */
    struct deadline patience; /* Once broken: when the process should have stopped writing. */
};

/* Declare as `CLEANUP(remote_clear) struct remote remote = { 0 };`. */
struct remote {
    struct client *control; /* For calls made while the stream is open. */
    struct sandbox_id sandbox;
    struct session_id id; /* Empty until the server has said it. */
    struct outlet out, errors;
    uint64_t last_event_id;
    int last_signal;      /* The last that asked us to end. */
    bool is_only_watched; /* We did not start it, so nothing that happens here may reach it. */
    bool is_expendable;   /* A signal that asks us to end kills it, with all that it started. */
    bool has_terminal;
    bool was_resized; /* Ours was, and the process has yet to be told. */
    bool output_was_lost;
    bool has_ended; /* There is nothing more to wait for. */
    json_t *exit;   /* The process_exited event, if one came. */
};

/* Output goes to our own stdout and stderr, or with `keeps_output` into memory. */
int remote_init(struct remote *remote, const struct client *client, struct sandbox_id sandbox, bool keeps_output,
                struct error *err);
void remote_clear(struct remote *remote);

/* Acts on one event. `id` is 0 if it has none. */
int remote_take_event(struct remote *remote, const json_t *event, uint64_t id, struct error *err);

/* A process that has exited is no error. */
int remote_signal(struct client *client, struct sandbox_id sandbox, struct session_id id, int signal_number,
                  struct error *err);

/* Passes on the signals that we have caught. */
int remote_relay_signals(struct remote *remote, struct error *err);

/* Ends a command of the user's, and gives the exit code that it would have had here. It prints output that was kept,
 * as JSON, reports a limit that was hit, and fails if output was lost. */
int remote_conclude(const struct remote *remote, struct error *err);
