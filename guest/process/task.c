#include "guest/process/task.h"

#include "guest/core/chore.h"
#include "guest/files/path.h"
#include "guest/process/environment.h"
#include "guest/process/launch.h"
#include "guest/process/record.h"
#include "guest/system/identity.h"
#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/message.h"
#include "lib/text.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define QUIET_MS 250
#define LINGER_MAX_MS 2000
/* A fork bomb makes orphans as fast as they are reaped, and calls must be served in between. */
#define REAP_BATCH 256
#define EXIT_TIMED_OUT 124
#define EXIT_SIGNAL_BASE 128
#define COMMAND_MAX_BYTES (CALL_LIST_MAX_BYTES - 2 * PATH_MAX)

#define ENDED_KEPT_MS (15 * 60 * 1000)
#define ENDED_KEPT 1024
/* Each counts for at least this, so that long command lines lower the number that is kept. */
#define ENDED_COST_MIN_BYTES ((size_t)4096)

static struct task_list live = TAILQ_HEAD_INITIALIZER(live);
static struct task_list ended = TAILQ_HEAD_INITIALIZER(ended);
static size_t ended_cost_bytes;
static uint64_t last_exit_ms;
static struct watcher child_signals;

static void task_free(struct stream *stream)
{
    struct task *task = OWNER_OF(stream, struct task, stream);
    TAILQ_REMOVE(task->state == TASK_ENDED ? &ended : &live, task, entry);
    ended_cost_bytes -= task->cost_bytes;
    alarm_cancel(&task->alarm);
    feed_clear(&task->feed);
    intake_clear(&task->intake);
    command_group_disown(task->group);
    message_free(task->description);
    free(task);
}

const struct stream_kind task_kind = { .name = "process", .free = task_free };

const struct task_list *tasks_live(void)
{
    return &live;
}

const struct task_list *tasks_ended(void)
{
    return &ended;
}

uint64_t tasks_last_exit_ms(void)
{
    return last_exit_ms;
}

/* The oldest go first, except those that a reader is still working through. */
static void make_room_among_ended(size_t cost_bytes)
{
    for (struct task *task = TAILQ_FIRST(&ended), *next; task; task = next) {
        if (ended_cost_bytes + cost_bytes <= ENDED_KEPT * ENDED_COST_MIN_BYTES)
            return;
        next = TAILQ_NEXT(task, entry);
        if (!feed_is_being_read(&task->feed))
            stream_table_drop(&task->stream);
    }
}

static void task_end(struct task *task)
{
    /* The reply first: a client is waiting for it. */
    feed_end(&task->feed, &task->exit);
    if (task->group)
        command_group_retire(task->group);

    task->cost_bytes = MAX(guest__process__get_packed_size(task->description), ENDED_COST_MIN_BYTES);
    make_room_among_ended(task->cost_bytes);
    ended_cost_bytes += task->cost_bytes;
    TAILQ_REMOVE(&live, task, entry);
    TAILQ_INSERT_TAIL(&ended, task, entry);
    task->state = TASK_ENDED;
    stream_table_expire(&task->stream, ENDED_KEPT_MS);
    if (task->is_rehearsal)
        stream_table_drop(&task->stream);
}

struct flush {
    struct chore chore;
    char id[NAME_SIZE];
    struct task *to_end; /* Or NULL. */
};

static int run_flush(struct chore *chore, struct error *err)
{
    (void)err;
    record_flush(OWNER_OF(chore, struct flush, chore)->id);
    return 0;
}

static void on_flushed(struct chore *chore)
{
    CLEANUP(freep) struct flush *flush = OWNER_OF(chore, struct flush, chore);
    if (flush->to_end)
        task_end(flush->to_end);
}

static bool start_flush(const char *id, struct task *to_end)
{
    struct flush *flush = malloc(sizeof(*flush));
    if (!flush)
        return false;
    *flush = (struct flush){ .chore = { .run = run_flush, .done = on_flushed }, .to_end = to_end };
    (void)text_copy(flush->id, sizeof(flush->id), id);
    chore_start(&flush->chore);
    return true;
}

static void stop_lingering(struct task *task)
{
    task->state = TASK_SAVING;
    alarm_cancel(&task->alarm);
    feed_detach(&task->feed);
    task->exit.limit_hit = command_group_limit_hit(task->group);
    /* Whoever has seen a retained command end finds the same after the VM is killed. */
    bool is_saving = task->description->retained &&
                     record_add_exit(task->stream.id, &task->exit, task->feed.epoch, task->feed.ring.end) == 0 &&
                     start_flush(task->stream.id, task);
    if (!is_saving)
        task_end(task);
}

static void linger(struct task *task)
{
    if (!feed_has_sources(&task->feed)) {
        stop_lingering(task);
        return;
    }
    /* A writer that is held up by a slow reader is not quiet. */
    int left_ms = deadline_left_ms((struct deadline){ task->linger_until_ms });
    alarm_set(&task->alarm, (uint64_t)(task->feed.is_throttled ? left_ms : MIN(left_ms, QUIET_MS)));
}

static void on_output(struct feed *feed)
{
    struct task *task = OWNER_OF(feed, struct task, feed);
    if (task->state == TASK_LINGERING)
        linger(task);
}

static void on_alarm(struct alarm *alarm)
{
    struct task *task = OWNER_OF(alarm, struct task, alarm);
    if (task->state == TASK_LINGERING) {
        stop_lingering(task);
        return;
    }
    task->has_timed_out = true;
    task_kill(task);
}

static void note_exit(struct task *task, int wait_status)
{
    Guest__Exit *exit = &task->exit;
    exit->ended_at_ms = clock_unix_ms();
    if (WIFEXITED(wait_status)) {
        exit->status = GUEST__EXIT__STATUS__EXITED;
        exit->code = (uint32_t)WEXITSTATUS(wait_status);
    } else if (task->has_timed_out) {
        exit->status = GUEST__EXIT__STATUS__TIMED_OUT;
        exit->code = EXIT_TIMED_OUT;
    } else {
        exit->status = GUEST__EXIT__STATUS__SIGNALED;
        exit->signal = (uint32_t)WTERMSIG(wait_status);
        exit->code = EXIT_SIGNAL_BASE + exit->signal;
    }
    if (!task->is_rehearsal)
        last_exit_ms = clock_monotonic_ms();
    task->state = TASK_LINGERING;
    task->linger_until_ms = deadline_in(LINGER_MAX_MS).at_ms;
    closep(&task->terminal_fd);
    intake_close(&task->intake);
    linger(task);
}

static struct task *find_running(pid_t pid)
{
    struct task *task;
    TAILQ_FOREACH (task, &live, entry)
        if (task->state == TASK_RUNNING && task->feed.pid == (uint32_t)pid)
            return task;
    return NULL;
}

static void on_child_signal(struct watcher *watcher, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo info;
    if (read(watcher->fd, &info, sizeof(info)) < 0)
        return;
    for (int i = 0; i < REAP_BATCH; i++) {
        int wait_status = 0;
        pid_t pid = waitpid(-1, &wait_status, WNOHANG);
        if (pid <= 0)
            return;
        struct task *task = find_running(pid);
        if (task)
            note_exit(task, wait_status);
    }
    (void)raise(SIGCHLD);
}

int tasks_init(struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    child_signals =
        (struct watcher){ .fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), .ready = on_child_signal };
    int r = child_signals.fd < 0 ? -errno : watcher_set(&child_signals, EPOLLIN);
    if (r < 0)
        return error_errno(err, r, "cannot watch for exits");
    stream_table_init(task_load);
    return command_groups_init(err);
}

static int task_new(const char *id, uint32_t epoch, struct task **out, struct error *err)
{
    struct task *task = malloc(sizeof(*task));
    if (!task)
        return error_no_memory(err);
    *task = (struct task){
        .stream = { .kind = &task_kind, .feed = &task->feed, .intake = &task->intake },
        .exit = GUEST__EXIT__INIT,
        .terminal_fd = -1,
        .alarm.due = on_alarm,
    };
    feed_init(&task->feed, epoch);
    task->feed.stirred = on_output;
    intake_init(&task->intake);
    TAILQ_INSERT_TAIL(&live, task, entry);
    int r = stream_table_add(&task->stream, id, err);
    if (r >= 0)
        *out = task;
    return r;
}

static int describe(struct task *task, const struct launch *launch, struct error *err)
{
    Guest__Process process = GUEST__PROCESS__INIT;
    process.stream = task->stream.id;
    process.n_argv = launch->command->n_argv;
    process.argv = launch->command->argv;
    process.cwd = launch->cwd;
    process.user = launch->account->name;
    process.started_at_ms = clock_unix_ms();
    process.has_terminal = launch->command->pty != NULL;
    if (!launch->command->retain) {
        process.n_env = launch->command->n_env;
        process.env = launch->command->env;
    }
    if (guest__process__get_packed_size(&process) > COMMAND_MAX_BYTES)
        return error_set(err, -EINVAL, "the command's arguments are too long");
    task->description = message_copy(&process.base);
    return task->description ? 0 : error_no_memory(err);
}

/* On a full disk the command runs all the same, and shows as not retained. */
static void retain(struct task *task)
{
    char directory[RECORD_PATH_SIZE];
    task->description->retained = true;
    if (record_create(task->description, task->feed.epoch) < 0) {
        task->description->retained = false;
        return;
    }
    task->feed.journal = journal_new(record_directory(task->stream.id, directory));
    (void)start_flush(task->stream.id, NULL);
}

static void connect_to(struct task *task, const Guest__Command *command, struct wiring *wiring)
{
    task->is_shell = command->is_shell;
    task->is_service = command->is_service;
    if (command->retain)
        retain(task);
    if (command->timeout_ms)
        alarm_set(&task->alarm, command->timeout_ms);
    /* While this stays open, the terminal survives a command that closes it and opens it again. */
    if (command->pty)
        task->terminal_fd = take_fd(&wiring->theirs[STDOUT_FILENO]);
    intake_open(&task->intake, take_fd(&wiring->ours[STDIN_FILENO]), command->pty ? INTAKE_TERMINAL : INTAKE_PIPE);
    feed_start(&task->feed, take_fd(&wiring->ours[STDOUT_FILENO]), take_fd(&wiring->ours[STDERR_FILENO]));
}

static int run(struct task *task, const Guest__Command *command, struct error *err)
{
    struct account account;
    char cwd[PATH_MAX];
    CLEANUP(freep) char **environment = NULL;
    CLEANUP(wiring_clear) struct wiring wiring = WIRING_INIT;
    int r = account_find(command->user, &account, err);
    if (r >= 0)
        r = path_from_home(*command->cwd ? command->cwd : identity_variable(GUEST_CWD_VARIABLE, "~"), account.home, cwd,
                           err);
    if (r >= 0)
        r = environment_build(&account, identity_current(), command, &environment, err);
    if (r >= 0)
        r = wiring_open(&wiring, command, &account, err);
    if (r >= 0)
        r = command_group_take(&task->group, err);
    if (r < 0)
        return r;

    struct launch launch = { command, &account, cwd, environment, &wiring, command_group_fd(task->group) };
    pid_t pid = 0;
    r = describe(task, &launch, err);
    if (r >= 0)
        r = launch_process(&launch, &pid, err);
    if (r < 0) {
        /* Killed, so that it is not used again: its counters may hold the cause. */
        command_group_kill(task->group);
        command_group_retire(task->group);
        return r;
    }
    task->feed.pid = task->description->pid = (uint32_t)pid;
    connect_to(task, command, &wiring);
    return 0;
}

int task_start(const char *id, const Guest__Command *command, struct task **out, struct error *err)
{
    struct task *task = NULL;
    int r = task_new(id, identity_current()->epoch, &task, err);
    if (r < 0)
        return r;
    r = run(task, command, err);
    if (r < 0)
        stream_table_drop(&task->stream);
    else
        *out = task;
    return r;
}

struct stream *task_load(const char *id)
{
    CLEANUP(message_freep) Guest__Retained *record = record_load(id);
    struct error err = { 0 };
    struct task *task = NULL;
    if (!record || task_new(id, record->epoch, &task, &err) < 0)
        return NULL;
    char directory[RECORD_PATH_SIZE];
    task->feed.journal = journal_new(record_directory(id, directory));
    if (!task->feed.journal) {
        stream_table_drop(&task->stream);
        return NULL;
    }
    task->exit = record_exit(id, record);
    task->description = TAKE(record->process);
    task->feed.pid = task->description->pid;
    task->feed.ring.end = record->exit ? record->output_bytes : journal_find_end(task->feed.journal);
    task->feed.ring.start = task->feed.ring.end;
    task_end(task);
    return &task->stream;
}

void task_kill(struct task *task)
{
    if (task->group)
        command_group_kill(task->group);
    /* Root may have moved it to another cgroup. */
    if (task->state == TASK_RUNNING)
        (void)kill(-(pid_t)task->feed.pid, SIGKILL);
}

/* By what it runs now: a terminal may be given any program, or a shell with a script. */
static bool is_interactive_shell(uint32_t pid)
{
    static const char *const shells[] = { "sh", "bash", "dash", "ash", "zsh", "fish" };
    char path[32];
    CLEANUP(freep) char *argv = NULL;
    size_t size = 0;
    text_format(path, sizeof(path), "/proc/%u/cmdline", pid);
    if (fs_read(path, PATH_MAX, &argv, &size) < 0)
        return false;
    const char *slash = strrchr(argv, '/');
    const char *name = slash ? slash + 1 : argv + (*argv == '-');
    bool is_shell = false;
    for (size_t i = 0; i < ARRAY_SIZE(shells); i++)
        is_shell |= strcmp(name, shells[i]) == 0;
    for (size_t at = strlen(argv) + 1; at < size; at += strlen(argv + at) + 1)
        is_shell &= argv[at] == '-';
    return is_shell;
}

bool task_is_busy(const struct task *task)
{
    if (task->state != TASK_RUNNING || task->is_service)
        return false;
    if (!task->is_shell || task->terminal_fd < 0 || !is_interactive_shell(task->feed.pid))
        return true;
    pid_t foreground = tcgetpgrp(task->intake.watcher.fd);
    return foreground > 0 && foreground != (pid_t)task->feed.pid;
}

Guest__Process task_view(struct task *task)
{
    Guest__Process process = *task->description;
    process.exit = task->state == TASK_ENDED ? &task->exit : NULL;
    process.read_offset = task->feed.read_offset;
    return process;
}
