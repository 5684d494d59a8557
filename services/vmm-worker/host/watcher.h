/* One thread that notices when a VMM ends, and that keeps the consoles trimmed. It sleeps while nothing happens. */
#pragma once

#include "services/vmm-worker/host/process.h"

#include <sys/queue.h>

struct watcher;

/* Starts zeroed, and is the watcher's to fill. */
struct watch {
    LIST_ENTRY(watch) link;
    const struct slot *slot;
    int pidfd;
    int console; /* An inotify watch. */
    bool console_has_grown;
    void (*ended)(void *context);
    void *context;
};

/* It lasts as long as the process. */
int watcher_start(struct watcher **out, struct error *err);

/* `ended` runs once, on the watcher's thread, and must not block or call back in. Adding a watch again replaces it,
 * and then it runs even if the one before it has. */
int watcher_add(struct watcher *watcher, struct watch *watch, const struct slot *slot, const struct process *process,
                void (*ended)(void *context), void *context, struct error *err);

/* Once this returns, `ended` is not running and will not run. A watch that was never added is accepted. */
void watcher_remove(struct watcher *watcher, struct watch *watch);
