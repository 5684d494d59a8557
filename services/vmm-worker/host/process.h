/* A slot's one process, its VMM. It shares no session, cgroup or descriptor with the worker, and outlives it. */
#pragma once

#include "services/vmm-worker/host/slot.h"

#include <linux/filter.h>
#include <stdbool.h>

#define PROCESS_FDS_MAX 4

struct process {
    pid_t pid;
    int pidfd; /* Readable once it has ended. */
};

struct process_spec {
    const char *const *argv; /* The first is the program's path. The environment is empty. */
    /* A directory that becomes its read-only root, and it runs as the slot's user. With NULL it stays root and sees
     * the host's files: that is for a jailer, which must then exec the VMM and not fork it. */
    const char *root;
    const char *input;               /* Opened read-only as its standard input. NULL is /dev/null. */
    const struct sock_fprog *filter; /* A seccomp filter, or NULL. */
    int fds[PROCESS_FDS_MAX];        /* They become its descriptors from 3 up. */
    size_t fd_count;
};

/* Starts it in the slot's cgroup and network namespace, as the first process of new PID, mount, IPC and UTS
 * namespaces, with its output going to the slot's console. Returns once the program has been executed. */
int process_start(const struct slot *slot, const struct process_spec *spec, struct deadline deadline,
                  struct process *out, struct error *err);

/* The process that is in the slot already, or -ESRCH. */
int process_find(const struct slot *slot, struct process *out, struct error *err);

/* True if it has ended by the deadline. */
bool process_wait(const struct process *process, struct deadline deadline);

/* As a shell gives it, 128 + signal for a signal. -1 if it lives, or if an earlier worker started it. */
int process_exit_code(const struct process *process);

/* Kills it and returns at once. */
void process_doom(const struct process *process);

/* Kills it, waits some seconds for it to go, and closes the pidfd. A pidfd of -1 is accepted. */
void process_kill(struct process *process);
