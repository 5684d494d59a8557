/* A project's folder on this host, as git sees it. */
#pragma once

#include "cli/project/scratch.h"

#include <jansson.h>

struct folder {
    char path[PATH_MAX];     /* Absolute, with no links. */
    char name[NAME_MAX + 1]; /* Its copy is ~/NAME. */
    char format[16];         /* Of the repository's object IDs. */
    /* These are empty if no repository holds it. */
    char top[PATH_MAX];
    char prefix[PATH_MAX];   /* From the top to the folder, with a final slash unless they are the same. */
    char excludes[PATH_MAX]; /* The repository's info/exclude. */
};

#define FOLDER_UNKNOWN ((struct folder){ .format = "sha1" })

int folder_open(const char *path, struct folder *out, struct error *err);

/* The files that git tracks or does not ignore, those of submodules and inner repositories too, and the directories
 * above them, as a set of names. */
int folder_list(const struct folder *folder, const struct scratch *scratch, json_t **out, struct error *err);
