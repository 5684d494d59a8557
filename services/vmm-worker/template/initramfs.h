/* The guest's first file system: the daemon, and the modules that it needs to reach its disk. */
#pragma once

#include "lib/error.h"
#include "lib/reader.h"

int initramfs_pack(struct span daemon, const char *modules_dir, const char *path, struct error *err);
