/* Mounts in the run directory. Adding one makes its mount point, and does nothing if it is already there. */
#pragma once

#include "lib/error.h"

#include <mntent.h>
#include <stdbool.h>
#include <stdio.h>

bool mounts_include(const char *path);

int mounts_add(const char *source, const char *target, const char *type, unsigned long flags, const char *options,
               struct error *err);
int mounts_bind(const char *source, const char *target, struct error *err);

int mounts_remove_under(const char *dir, struct error *err);

/* The table of this process's mounts, for getmntent() and fclose(). */
FILE *mounts_open(void);
