/* A slot's network namespace: pinned to a file, and holding nothing but a tap. */
#pragma once

#include "lib/error.h"

#include <stdint.h>
#include <sys/types.h>

/* As the guest would count them. */
struct traffic {
    uint64_t sent_bytes;
    uint64_t received_bytes;
};

/* After a failure, call netns_remove(). */
int netns_create(const char *path, uid_t tap_owner, struct error *err);

/* A descriptor, or a negative errno. */
int netns_open_tap(const char *path);

int netns_read_traffic(const char *path, struct traffic *out, struct error *err);

/* One that is absent is no error. */
int netns_remove(const char *path);
