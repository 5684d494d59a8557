/* Changes to a file, a directory or a tree, from inotify. One thread at a time may use it. */
#pragma once

#include "lib/error.h"
#include "proto/guest.pb-c.h"

#include <stdbool.h>

struct notifier;

/* A NULL path means that events were lost. */
typedef void notifier_event_fn(void *context, Guest__FileEvent__Kind kind, const char *path);

/* With `is_recursive` this walks the tree, so it may take long. */
int notifier_open(const char *path, bool is_recursive, struct notifier **out, struct error *err);
void notifier_freep(struct notifier **notifier);

/* Non-blocking, and readable when there is something to report. */
int notifier_fd(const struct notifier *notifier);

/* Reports some events. Returns false once the path itself is gone. */
bool notifier_report(struct notifier *notifier, notifier_event_fn *report, void *context);
