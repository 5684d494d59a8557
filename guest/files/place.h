/* A path that a call names, with the user on whose behalf it acts. The daemon is root: the user only decides where
 * a relative path starts and who owns what is made. */
#pragma once

#include "guest/files/path.h"
#include "proto/guest.pb-c.h"

#include <stdbool.h>
#include <sys/stat.h>

struct place {
    char path[PATH_MAX];
    uid_t uid;
    gid_t gid;
    bool is_user_named; /* As opposed to being the default. */
};

/* For the main thread only. The others are for helpers. */
int place_find(const char *path, const char *user, struct place *out, struct error *err);

/* These succeed if the directory exists. */
int place_make_directory(const struct place *place, struct error *err);
int place_make_parents(const struct place *place, struct error *err);

Guest__File__Type file_type_of(mode_t mode);

/* For message_free(), or NULL without memory. */
Guest__File *file_describe(const char *path, const struct stat *status);
