/* A command's standard descriptors: pipes, or a terminal. */
#pragma once

#include "guest/system/account.h"
#include "proto/guest.pb-c.h"

#define WIRING_INIT                                                                                                    \
    {                                                                                                                  \
        .ours = { -1, -1, -1 }, .theirs = { -1, -1, -1 }                                                               \
    }

/* By descriptor number. With a terminal there is no stderr; without input, no stdin. */
struct wiring {
    int ours[3]; /* Non-blocking. */
    int theirs[3];
};

int wiring_open(struct wiring *wiring, const Guest__Command *command, const struct account *account, struct error *err);
void wiring_clear(struct wiring *wiring);

/* What the command gets under that number. */
int wiring_child_fd(const struct wiring *wiring, int number);

/* On either side of a terminal. */
int wiring_resize(int fd, const Guest__TerminalSize *size, struct error *err);
