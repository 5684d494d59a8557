/* The input of a process or a tunnel. Bytes count as taken once the kernel has them, so there is no buffer to lose:
 * a write that does not fit waits with its call. */
#pragma once

#include "guest/link/call.h"

enum intake_kind { INTAKE_PIPE, INTAKE_TERMINAL, INTAKE_SOCKET };

struct intake {
    enum intake_kind kind;
    struct watcher watcher; /* Its descriptor is -1 once the input is closed. */
    struct call_queue writes;
    TAILQ_HEAD(writer_list, writer) writers; /* The most recently used first. */
    size_t writer_count;
};

/* The input starts closed. */
void intake_init(struct intake *intake);
void intake_clear(struct intake *intake);

/* Takes a non-blocking descriptor that nothing else watches, or -1. */
void intake_open(struct intake *intake, int fd, enum intake_kind kind);

/* Further input is refused, but a repeat of what was taken still succeeds. */
void intake_close(struct intake *intake);

/* As a call_handler, for a Write. */
int intake_write(struct intake *intake, struct call *call, struct error *err);
