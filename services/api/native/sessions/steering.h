/* Carries out an attached client's frames on its process, and answers them. A frame that cannot be carried out gets an
 * `error` frame and the socket goes on, so these fail only without memory. */
#pragma once

#include "services/api/core/input.h"
#include "services/api/core/session.h"
#include "services/api/core/waitset.h"
#include "services/api/http/websocket.h"
#include "services/api/native/sessions/frame.h"

/* Zero it, then set the first two fields. */
struct steering {
    struct websocket *socket;
    struct attachment *attachment;

    struct input_writer *writer; /* NULL while the process takes no input. */
    bool is_closing, is_writing;
    uint64_t put_bytes;
    struct buffer owed; /* The answers that wait for the guest, oldest first. */
};

/* Lets the client type. Its first byte is at that offset of the input that it names. */
int steering_open_input(struct steering *steering, uint64_t input_id, uint64_t offset, struct error *err);
void steering_clear(struct steering *steering);

/* For input, signal, close_stdin, heartbeat and resize. Input is only queued. */
int steering_apply(struct steering *steering, const struct client_frame *frame);

/* Take no more frames from the client while there is none. */
bool steering_has_room(const struct steering *steering);

/* Goes on writing, answers for what the guest has taken, and adds to the set what it then waits for. */
int steering_step(struct steering *steering, struct waitset *set);

/* Steps until nothing is queued, or until the deadline. */
int steering_settle(struct steering *steering, struct deadline until);
