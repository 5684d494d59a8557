#include "services/vmm-worker/driver/elders.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/firecracker.h"
#include "services/vmm-worker/driver/qemu.h"
#include "services/vmm-worker/template/manifest.h"

#include <glob.h>
#include <string.h>

#define PROGRAM_MAX_BYTES ((size_t)256 << 20)

static bool is_firecracker(const struct driver *driver)
{
    return strcmp(driver->name, "firecracker") == 0;
}

static int program_keep(const char *program, const char *directory, const char *name)
{
    char source[PATH_MAX], target[PATH_MAX];
    CLEANUP(freep) char *bytes = NULL;
    CLEANUP(freep) char *kept = NULL;
    size_t size = 0, kept_size = 0;
    int r = text_format(target, sizeof target, "%s/%s", directory, name);
    if (r == 0 && (r = fs_find_program(program, source, sizeof source)) == 0)
        r = fs_read(source, PROGRAM_MAX_BYTES, &bytes, &size);
    if (r < 0 || !bytes ||
        (fs_read(target, PROGRAM_MAX_BYTES, &kept, &kept_size) == 0 && kept_size == size &&
         memcmp(kept, bytes, size) == 0))
        return r;
    return fs_replace(target, bytes, size, 0755);
}

static void current_keep(const struct worker_settings *settings, const char *directory)
{
    int r = fs_make_directories(directory, 0755);
    if (r == 0 && (r = program_keep(settings->firecracker, directory, "firecracker")) == 0)
        r = program_keep(settings->jailer, directory, "jailer");
    if (r < 0)
        log_warn("cannot keep Firecracker in %s, for after its next upgrade: %s", directory, strerror(-r));
}

static int elder_find(const struct worker_settings *settings, const struct driver *current, const char *directory,
                      struct driver **out, struct error *err)
{
    char program[PATH_MAX], jailer[PATH_MAX];
    text_format(program, sizeof program, "%s/%s", directory,
                is_firecracker(current) ? "firecracker" : "qemu-system-x86_64");
    text_format(jailer, sizeof jailer, "%s/jailer", directory);
    if (!is_firecracker(current))
        return qemu_driver_new(program, strcmp(current->accel, "kvm") == 0, out, err);
    return firecracker_driver_new(&(struct firecracker_options){ program, jailer, settings->allow_unfiltered_vmm }, out,
                                  err);
}

void elders_open(const struct worker_settings *settings, const struct driver *current,
                 bool (*is_needed)(void *context, const struct driver *driver), void *context, struct elders *out)
{
    char own[PATH_MAX], pattern[PATH_MAX];
    text_format(own, sizeof own, "%s/vmms/%s-%.*s", settings->state_dir, current->name,
                (int)version_series_length(current->version), current->version);
    text_format(pattern, sizeof pattern, "%s/vmms/%s-*", settings->state_dir, current->name);
    if (is_firecracker(current))
        current_keep(settings, own);

    CLEANUP(globfree) glob_t found = { 0 };
    (void)glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *directory = found.gl_pathv[i];
        CLEANUP(freep) struct driver *elder = NULL;
        struct error err = { 0 };
        if (strcmp(directory, own) == 0)
            continue;
        if (elder_find(settings, current, directory, &elder, &err) < 0) {
            log_warn("cannot use the VMM in %s: %s", directory, err.message);
        } else if (is_firecracker(current) && !is_needed(context, elder)) {
            log_info("nothing needs %s %s any more: removing %s", elder->name, elder->version, directory);
            (void)fs_remove_tree(directory);
        } else if (out->count == ELDERS_MAX) {
            log_warn("cannot use the VMM in %s: a host has at most %d older ones", directory, ELDERS_MAX);
        } else {
            log_info("keeping %s %s for the memory that it has saved", elder->name, elder->version);
            out->drivers[out->count++] = TAKE(elder);
        }
    }
}
