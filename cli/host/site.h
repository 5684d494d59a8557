/* A site is one Berth on this host: the user's directory and, while it is up, a numbered run directory. The number
 * also names the site's cgroup and its range of user IDs. docs/hosting.md lists the files of both directories. */
#pragma once

#include "lib/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define SITE_DEFAULT_DIR "/var/lib/berth"

/* What is left of PATH_MAX is enough for the name of any file of ours. */
#define SITE_DIR_SIZE (PATH_MAX - 256)

struct site {
    char dir[SITE_DIR_SIZE]; /* Absolute and free of links. It need not exist. */
    bool is_claimed;         /* It is up, or was not taken down. Only then is the rest set. */
    unsigned number;
    char run_dir[32];
    char cgroup[32];
    uid_t service_uid_base;
    uid_t vm_uid_base;
    uid_t proxy_uid_base;
};

struct path {
    char text[PATH_MAX];
};

/* A NULL `dir` means the default. Changes nothing on the host. */
int site_find(const char *dir, struct site *out, struct error *err);

/* Waits until no other `up` or `down` is at work on the site, and brings `site` up to date. The lock lasts until
 * `fd` is closed. */
int site_lock(struct site *site, int *fd, struct error *err);

/* Makes the run directory. */
int site_claim(struct site *site, struct error *err);

/* Removes the run directory, in which nothing may be mounted. */
int site_release(struct site *site, struct error *err);

struct path site_path(const struct site *site, const char *format, ...) __attribute__((format(printf, 2, 3)));
struct path site_run_path(const struct site *site, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* What a command needs to name this site: nothing for the default, else " --dir DIR", quoted for a shell. */
struct path site_option(const struct site *site);

/* The error for a command that needs the site to be up. */
int site_refuse_down(const struct site *site, struct error *err);

/* Fails unless the caller is root, and shows how to run `berth VERB` as root. */
int site_require_root(const struct site *site, const char *verb, struct error *err);
