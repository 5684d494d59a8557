/* Starts a command's first process, in a session of its own. */
#pragma once

#include "guest/process/wiring.h"

struct launch {
    const Guest__Command *command;
    const struct account *account;
    const char *cwd;
    char **environment;
    const struct wiring *wiring;
    int cgroup_fd;
};

/* A program that cannot be run is no failure here: its process says why on stderr, and exits with 126 or 127. */
int launch_process(const struct launch *launch, pid_t *pid, struct error *err);
