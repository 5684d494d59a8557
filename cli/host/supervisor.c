#include "cli/host/supervisor.h"

#include "cli/host/environment.h"
#include "cli/host/logfile.h"
#include "cli/host/port.h"
#include "cli/host/roster.h"
#include "cli/host/state.h"
#include "cli/host/unit.h"
#include "lib/cleanup.h"
#include "lib/confinement.h"
#include "lib/log.h"
#include "lib/text.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

/* A unit that was ready and ran this long is restarted at once. Otherwise the delay doubles. */
#define STEADY_MS 2000
#define BACKOFF_FIRST_MS 50
#define BACKOFF_MAX_MS 3200

#define BUS_PROBE_MS 10
#define STOP_TIMEOUT_MS 5000
#define START_TIMEOUT_MS 60000

struct child {
    struct roster_entry entry;
    struct path program;
    struct logfile log;
    int notify;
    uint64_t started_at_ms;
    uint64_t backoff_ms;
    struct deadline start_at; /* While it has no process. */
};

struct supervisor {
    const struct site *site;
    uint16_t bus_port;
    int signals;
    bool is_stopping;
    struct logfile log;
    struct child children[UNIT_COUNT];
};

static void child_publish(const struct supervisor *self, enum unit_id unit)
{
    int r = roster_write(self->site, units[unit].name, self->children[unit].entry);
    if (r < 0)
        log_error("cannot record the state of %s: %s", units[unit].name, strerror(-r));
}

static void child_back_off(struct child *child)
{
    if (child->entry.is_ready && clock_monotonic_ms() - child->started_at_ms >= STEADY_MS)
        child->backoff_ms = 0;
    else
        child->backoff_ms = child->backoff_ms ? MIN(2 * child->backoff_ms, BACKOFF_MAX_MS) : BACKOFF_FIRST_MS;
    child->start_at = deadline_in(child->backoff_ms);
    child->entry = (struct roster_entry){ .is_failing = child->backoff_ms == BACKOFF_MAX_MS,
                                          .restarts = child->entry.restarts + 1 };
}

static void child_start(struct supervisor *self, enum unit_id unit)
{
    struct child *child = &self->children[unit];
    pid_t pid = fork();
    if (pid < 0) {
        log_error("cannot start %s: %s", units[unit].name, strerror(errno));
        child_back_off(child);
        return;
    }
    child->entry = (struct roster_entry){ pid ? pid : getpid(), .restarts = child->entry.restarts };
    child->started_at_ms = clock_monotonic_ms();
    if (pid > 0)
        return;

    /* Written here, so that there is no unrecorded unit even if the supervisor is killed now. */
    child_publish(self, unit);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(child->log.sink, STDOUT_FILENO);
    dup2(child->log.sink, STDERR_FILENO);
    unit_exec(self->site, unit, child->program.text);
}

static void child_mark_ready(struct supervisor *self, enum unit_id unit)
{
    struct roster_entry *entry = &self->children[unit].entry;
    if (entry->pid == 0 || entry->is_ready)
        return;
    entry->is_ready = true;
    log_info("%s (process %d) is ready", units[unit].name, entry->pid);
    child_publish(self, unit);
}

static void child_read_notices(struct supervisor *self, enum unit_id unit)
{
    char text[256];
    ssize_t size;
    while ((size = recv(self->children[unit].notify, text, sizeof text, MSG_DONTWAIT)) > 0)
        if (memmem(text, (size_t)size, "READY=1", strlen("READY=1")))
            child_mark_ready(self, unit);
}

static void child_ended(struct supervisor *self, enum unit_id unit, int status)
{
    struct child *child = &self->children[unit];
    /* Its last words are in the log before anyone learns that it has ended. */
    logfile_drain(&child->log);
    child_read_notices(self, unit);
    if (self->is_stopping) {
        child->entry.pid = 0;
        return;
    }

    child_back_off(child);
    child_publish(self, unit);
    log_warn("%s %s %d; it starts again in %ju ms", units[unit].name,
             WIFEXITED(status) ? "exited with status" : "was killed by signal",
             WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), (uintmax_t)child->backoff_ms);
}

static void read_signals(struct supervisor *self)
{
    struct signalfd_siginfo info;
    while (read(self->signals, &info, sizeof info) > 0)
        if (info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT)
            self->is_stopping = true;

    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (enum unit_id unit = 0; unit < UNIT_COUNT; unit++)
            if (self->children[unit].entry.pid == pid)
                child_ended(self, unit, status);
}

static void handle_events(struct supervisor *self, int timeout_ms)
{
    struct pollfd fds[2 * UNIT_COUNT + 2];
    size_t count = 0;
    fds[count++] = (struct pollfd){ self->signals, POLLIN };
    fds[count++] = (struct pollfd){ self->log.source, POLLIN };
    for (enum unit_id unit = 0; unit < UNIT_COUNT; unit++) {
        fds[count++] = (struct pollfd){ self->children[unit].log.source, POLLIN };
        fds[count++] = (struct pollfd){ self->children[unit].notify, POLLIN };
    }
    if (poll(fds, count, timeout_ms) <= 0)
        return;

    for (enum unit_id unit = 0; unit < UNIT_COUNT; unit++) {
        logfile_drain(&self->children[unit].log);
        child_read_notices(self, unit);
    }
    read_signals(self);
    logfile_drain(&self->log);
}

static int timeout_earlier(int a_ms, int b_ms)
{
    return a_ms < 0 || b_ms < a_ms ? b_ms : a_ms;
}

/* Returns how long nothing more is due, or -1. */
static int start_due_children(struct supervisor *self)
{
    int timeout_ms = -1;
    const struct roster_entry *bus = &self->children[UNIT_BUS].entry;

    /* nats-server does not announce that it is ready, but it listens only once JetStream is. */
    if (bus->pid && !bus->is_ready && port_answers(self->bus_port))
        child_mark_ready(self, UNIT_BUS);

    for (enum unit_id unit = 0; unit < UNIT_COUNT; unit++) {
        const struct child *child = &self->children[unit];
        if (child->entry.pid || (unit != UNIT_BUS && !bus->is_ready))
            continue;
        if (deadline_passed(child->start_at))
            child_start(self, unit);
        if (!child->entry.pid)
            timeout_ms = timeout_earlier(timeout_ms, deadline_left_ms(child->start_at));
    }
    return bus->pid && !bus->is_ready ? timeout_earlier(timeout_ms, BUS_PROBE_MS) : timeout_ms;
}

/* The log's pipe closes only when the unit's own children have gone too. */
static void child_stop(struct supervisor *self, enum unit_id unit, int signal_number)
{
    struct child *child = &self->children[unit];
    closep(&child->log.sink);
    if (child->entry.pid)
        kill(child->entry.pid, signal_number);

    struct deadline deadline = deadline_in(STOP_TIMEOUT_MS);
    while ((child->entry.pid || child->log.source >= 0) && !deadline_passed(deadline))
        handle_events(self, deadline_left_ms(deadline));
}

static void supervise(struct supervisor *self)
{
    log_info("started for %s", self->site->dir);
    while (!self->is_stopping)
        handle_events(self, start_due_children(self));

    /* Backwards, so that requests stop first and the bus last. */
    for (int unit = UNIT_COUNT - 1; unit >= 0; unit--) {
        child_stop(self, unit, SIGTERM);
        if (self->children[unit].entry.pid)
            child_stop(self, unit, SIGKILL);
    }
    log_info("stopped");
    logfile_drain(&self->log);
}

static int notify_listen(const struct site *site, enum unit_id unit, int *out, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    (void)text_copy(address.sun_path, sizeof address.sun_path, unit_notify_path(site, unit).text);
    (void)unlink(address.sun_path);

    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(err, -errno, "cannot listen on %s", address.sun_path);
    *out = take_fd(&fd);
    return 0;
}

static int children_init(struct supervisor *self, uint64_t log_max_bytes, struct error *err)
{
    for (enum unit_id unit = 0; unit < UNIT_COUNT; unit++) {
        struct child *child = &self->children[unit];
        int r = unit_find(unit, &child->program, err);
        if (r == 0)
            r = logfile_open(&child->log, self->site, units[unit].name, log_max_bytes, err);
        if (r == 0)
            r = notify_listen(self->site, unit, &child->notify, err);
        if (r < 0)
            return r;
        child_publish(self, unit);
    }
    return 0;
}

/* Leaves the caller's session, signal handlers and descriptors, except `kept`. */
static int detach(struct supervisor *self, int kept, struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);

    for (int fd = STDERR_FILENO + 1; fd < kept; fd++)
        close(fd);
    closefrom(kept + 1);

    /* The VMs of a worker that dies come to us: in a container, nobody else may be there to reap them. */
    CLEANUP(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    self->signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    if (null < 0 || self->signals < 0 || setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return error_errno(err, -errno, "cannot start the supervisor");
    return 0;
}

static int supervisor_init(struct supervisor *self, int report_fd, uint64_t log_max_bytes, struct error *err)
{
    /* First, while the caller's lock on the site is still held here too. */
    int r = roster_write(self->site, ROSTER_SUPERVISOR, (struct roster_entry){ getpid(), .is_ready = true });
    if (r < 0)
        return error_errno(err, r, "cannot write in %s", self->site->run_dir);

    int state_lock_fd;
    r = detach(self, report_fd, err);
    if (r == 0)
        r = environment_load(self->site, err);
    if (r == 0)
        r = state_lock(self->site, &state_lock_fd, err);
    if (r == 0)
        r = logfile_open(&self->log, self->site, ROSTER_SUPERVISOR, log_max_bytes, err);
    if (r == 0)
        r = children_init(self, log_max_bytes, err);
    if (r == 0)
        r = confinement_enter(CONFINE_SUPERVISOR, 0, 0, err);
    if (r < 0)
        return r;

    /* We read this pipe ourselves, so a write to it must never wait. */
    if (fcntl(self->log.sink, F_SETFL, O_NONBLOCK) < 0 || dup2(self->log.sink, STDERR_FILENO) < 0 || chdir("/") < 0)
        return error_errno(err, -errno, "cannot start the supervisor");
    log_init(ROSTER_SUPERVISOR, LOG_LEVEL_INFO, log_print_text);
    return 0;
}

struct outcome {
    int code;
    struct error err;
};

int supervisor_start(const struct site *site, uint16_t bus_port, uint64_t log_max_bytes, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, -errno, "cannot make a pipe");
    CLEANUP(closep) int from_child = ends[0];
    CLEANUP(closep) int to_parent = ends[1];

    struct outcome outcome = { 0 };
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, -errno, "cannot start the supervisor");
    if (pid == 0) {
        struct supervisor self = { .site = site, .bus_port = bus_port };
        outcome.code = supervisor_init(&self, to_parent, log_max_bytes, &outcome.err);
        if (write(to_parent, &outcome, sizeof outcome) < 0 || outcome.code < 0)
            _exit(EXIT_FAILURE);
        closep(&to_parent);
        supervise(&self);
        _exit(EXIT_SUCCESS);
    }

    closep(&to_parent);
    if (deadline_poll(deadline_in(START_TIMEOUT_MS), from_child, POLLIN) < 0 ||
        read(from_child, &outcome, sizeof outcome) != sizeof outcome)
        return error_set(err, -ECHILD, "the supervisor did not start");
    *err = outcome.err;
    return outcome.code;
}
