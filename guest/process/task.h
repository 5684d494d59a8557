/* A command, from its start until it is forgotten.
 *
 * It runs until its first process exits. It then lingers until its output is closed or has gone quiet, and ends.
 * Whatever it left in the background lives on. */
#pragma once

#include "guest/process/group.h"
#include "guest/stream/table.h"

enum task_state { TASK_RUNNING, TASK_LINGERING, TASK_SAVING, TASK_ENDED };

struct task {
    struct stream stream;
    enum task_state state;
    Guest__Process *description; /* Without the exit. */
    Guest__Exit exit;
    struct feed feed;
    struct intake intake;
    struct command_group *group; /* NULL once it has ended and left nothing running. */
    int terminal_fd;             /* The command's side, while it runs; otherwise -1. */
    bool is_shell;
    bool is_service;
    bool is_rehearsal;
    bool has_timed_out;
    struct alarm alarm; /* The timeout, and then the end of the lingering. */
    uint64_t linger_until_ms;
    size_t cost_bytes;
    TAILQ_ENTRY(task) entry;
};

TAILQ_HEAD(task_list, task);

extern const struct stream_kind task_kind;

/* Also starts reaping every child, orphans too. SIGCHLD is blocked. */
int tasks_init(struct error *err);

/* Those that have not ended, and those that have, oldest first. */
const struct task_list *tasks_live(void);
const struct task_list *tasks_ended(void);

/* By the monotonic clock; 0 if no command has exited. */
uint64_t tasks_last_exit_ms(void);

/* The ID is not in the table. */
int task_start(const char *id, const Guest__Command *command, struct task **out, struct error *err);

/* As a stream_loader: a retained command comes back as one that has ended. */
struct stream *task_load(const char *id);

/* Ends all that it started, at once. */
void task_kill(struct task *task);

/* It runs, and is not a shell at its prompt. */
bool task_is_busy(const struct task *task);

/* The description with the exit, if it has ended. It points into the task. */
Guest__Process task_view(struct task *task);
