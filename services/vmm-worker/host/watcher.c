#include "services/vmm-worker/host/watcher.h"

#include "lib/cleanup.h"
#include "services/vmm-worker/host/console.h"

#include <sys/epoll.h>
#include <sys/inotify.h>

/* A console that is being flooded costs the worker one trim in each of these. */
#define TRIM_INTERVAL_MS 200

struct watcher {
    int epoll;
    int inotify;
    pthread_mutex_t mutex;
    LIST_HEAD(, watch) watches;
    bool trim_is_due; /* The thread's own. */
    struct deadline trim_at;
};

static void console_arm(const struct watcher *watcher, struct watch *watch)
{
    char path[PATH_MAX];
    console_path(watch->slot, path);
    watch->console = inotify_add_watch(watcher->inotify, path, IN_MODIFY | IN_ONESHOT);
    watch->console_has_grown = false;
}

/* Armed first, so that what is written during the trim brings another. */
static void trim_consoles(struct watcher *watcher)
{
    LOCK_SCOPE(&watcher->mutex);
    struct watch *watch;
    LIST_FOREACH (watch, &watcher->watches, link) {
        if (watch->console_has_grown) {
            console_arm(watcher, watch);
            console_trim(watch->slot);
        }
    }
    watcher->trim_is_due = false;
}

static void note_consoles(struct watcher *watcher)
{
    LOCK_SCOPE(&watcher->mutex);
    /* Events about a file carry no name, so all have one size. */
    for (struct inotify_event event; read(watcher->inotify, &event, sizeof event) == sizeof event;) {
        struct watch *watch;
        LIST_FOREACH (watch, &watcher->watches, link) {
            if (watch->console != event.wd && !(event.mask & IN_Q_OVERFLOW))
                continue;
            watch->console_has_grown = true;
            if (!watcher->trim_is_due)
                watcher->trim_at = deadline_in(TRIM_INTERVAL_MS);
            watcher->trim_is_due = true;
        }
    }
}

/* The descriptor may have gone to another VMM since the event. */
static void note_end(struct watcher *watcher, int pidfd)
{
    LOCK_SCOPE(&watcher->mutex);
    struct watch *watch;
    LIST_FOREACH (watch, &watcher->watches, link)
        if (watch->pidfd == pidfd && process_wait(&(struct process){ .pidfd = pidfd }, deadline_in(0)) &&
            epoll_ctl(watcher->epoll, EPOLL_CTL_DEL, pidfd, NULL) == 0)
            watch->ended(watch->context);
}

static void *run(void *argument)
{
    struct watcher *watcher = argument;
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(watcher->epoll, &event, 1, watcher->trim_is_due ? deadline_left_ms(watcher->trim_at) : -1) > 0) {
            if (event.data.fd == watcher->inotify)
                note_consoles(watcher);
            else
                note_end(watcher, event.data.fd);
        }
        if (watcher->trim_is_due && deadline_passed(watcher->trim_at))
            trim_consoles(watcher);
    }
    return NULL;
}

static int listen_to(int epoll, int fd)
{
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } });
}

int watcher_start(struct watcher **out, struct error *err)
{
    CLEANUP(closep) int epoll = epoll_create1(EPOLL_CLOEXEC);
    CLEANUP(closep) int inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (epoll < 0 || inotify < 0 || listen_to(epoll, inotify) < 0)
        return error_errno(err, -errno, "cannot make an epoll and an inotify instance");

    CLEANUP(freep) struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher)
        return error_no_memory(err);
    *watcher = (struct watcher){ .epoll = epoll, .inotify = inotify, .mutex = PTHREAD_MUTEX_INITIALIZER };

    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, watcher);
    if (failure)
        return error_errno(err, -failure, "cannot start the thread that watches VMs");
    pthread_detach(thread);
    epoll = inotify = -1;
    *out = TAKE(watcher);
    return 0;
}

int watcher_add(struct watcher *watcher, struct watch *watch, const struct slot *slot, const struct process *process,
                void (*ended)(void *context), void *context, struct error *err)
{
    LOCK_SCOPE(&watcher->mutex);
    if (listen_to(watcher->epoll, process->pidfd) < 0 && errno != EEXIST)
        return error_errno(err, -errno, "cannot watch the VMM");
    if (!watch->slot) {
        *watch = (struct watch){ .slot = slot, .pidfd = process->pidfd };
        LIST_INSERT_HEAD(&watcher->watches, watch, link);
        console_arm(watcher, watch);
        console_trim(slot);
    }
    watch->ended = ended;
    watch->context = context;
    return 0;
}

void watcher_remove(struct watcher *watcher, struct watch *watch)
{
    LOCK_SCOPE(&watcher->mutex);
    if (!watch->slot)
        return;
    (void)epoll_ctl(watcher->epoll, EPOLL_CTL_DEL, watch->pidfd, NULL);
    (void)inotify_rm_watch(watcher->inotify, watch->console);
    LIST_REMOVE(watch, link);
    watch->slot = NULL;
}
