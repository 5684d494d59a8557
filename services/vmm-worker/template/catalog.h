/* What `make setup` built, copied into the storage pool under names that its content gives. A sandbox goes on using
 * its kernel volume when the images or the daemon are upgraded. */
#pragma once

#include "services/vmm-worker/storage/storage.h"

#define ROOT_VOLUME_PREFIX "root_"
#define KERNEL_VOLUME_PREFIX "kernel_"
#define KERNEL_FILE "vmlinux"
#define KERNEL_INITRAMFS_FILE "initramfs"
#define KERNEL_MODULES_FILE "modules.img"

#define DEFAULT_TEMPLATE "base"
#define TEMPLATE_DIGEST_SIZE 72

struct root_image {
    char name[NAME_SIZE];
    char digest[TEMPLATE_DIGEST_SIZE]; /* sha256:HEX */
    struct volume_name volume;
    uint64_t size_bytes;
    uint64_t built_at_ms;
    char directory[PATH_MAX]; /* Where it is copied from. */
};

/* It does not change once it is open. */
struct catalog {
    struct volume_name kernel;
    size_t count;
    struct root_image roots[];
};

/* The catalog is one block from malloc. */
int catalog_open(struct storage *storage, const char *images_dir, const char *daemon_path, struct catalog **out,
                 struct error *err);

/* Makes the root's volume. Those that were prepared for built-in templates are large, and have none until then. */
int catalog_import(struct storage *storage, const struct root_image *root, struct error *err);

/* ERROR_NOT_FOUND for an unknown name. */
int catalog_find(const struct catalog *catalog, const char *name, const struct root_image **out, struct error *err);

bool catalog_owns(const struct catalog *catalog, struct volume_name volume);
