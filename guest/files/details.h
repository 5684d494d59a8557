/* What costs more to say of a file than one stat: its owners' names, where a link leads, and its labels. */
#pragma once

#include "proto/guest.pb-c.h"

#include <stdbool.h>
#include <stdint.h>

/* The last names that were looked up, since most files of a list share them. Zero it. */
struct owner_names {
    struct owner_name {
        bool is_known;
        uint32_t id;
        char text[65];
    } user, group;
};

/* For helper threads. `file` is from file_describe(). Returns 0 or -ENOMEM. */
int file_add_details(Guest__File *file, const char *path, struct owner_names *names);
