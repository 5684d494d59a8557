/* The host's machines as a whole: its start, its sweep and its report. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/machine/internal.h"
#include "services/vmm-worker/machine/warm_pool.h"

#include <string.h>

#define CHORE_THREADS 4
#define CHORES_QUEUED_MAX 64

static struct machine_size default_size(const struct worker_settings *settings)
{
    return (struct machine_size){ (unsigned)settings->default_vcpu, (unsigned)settings->default_memory_mib,
                                  (unsigned)settings->default_disk_mib };
}

static void report_change(void *context)
{
    const struct machines *machines = context;
    machines->hooks.changed(machines->hooks.context);
}

void machines_compatibility(const struct machines *machines, const struct driver *driver, char out[COMPATIBILITY_SIZE])
{
    struct manifest manifest = manifest_of_host(driver, &machines->cpu, (struct machine_size){ 0 });
    manifest_compatibility(&manifest, out);
}

const struct driver *machines_driver_for(const struct machines *machines, const char *compatibility)
{
    for (size_t i = 0; i <= machines->elders.count; i++) {
        const struct driver *driver = i == 0 ? machines->driver : machines->elders.drivers[i - 1];
        char own[COMPATIBILITY_SIZE];
        machines_compatibility(machines, driver, own);
        if (strcmp(own, compatibility) == 0)
            return driver;
    }
    return NULL;
}

bool machines_can_load(const struct machines *machines, const char *compatibility)
{
    return machines_driver_for(machines, compatibility) != NULL;
}

static bool elder_is_needed(void *context, const struct driver *driver)
{
    const struct machines *machines = context;
    char compatibility[COMPATIBILITY_SIZE];
    machines_compatibility(machines, driver, compatibility);
    return machines->hooks.has_memory(machines->hooks.context, compatibility);
}

static int open_host(struct machines *machines, const char *run_dir, struct error *err)
{
    const struct worker_settings *settings = machines->settings;
    char daemon[PATH_MAX];
    int r = fs_sibling_program("berth-daemon", daemon, sizeof daemon);
    if (r < 0)
        return error_errno(err, r, "cannot find berth-daemon");

    r = storage_open(settings->pool_dir, settings->pool_reserve_mib << 20, &machines->storage, err);
    if (r == 0)
        r = slots_open(run_dir, settings->cgroup, (uid_t)settings->uid_base, &machines->slots, err);
    if (r == 0)
        r = catalog_open(machines->storage, settings->images_dir, daemon, &machines->catalog, err);
    if (r == 0)
        r = watcher_start(&machines->watcher, err);
    return r;
}

static int open_templates(struct machines *machines, struct error *err)
{
    struct template_source source = {
        .storage = machines->storage,
        .catalog = machines->catalog,
        .host = manifest_of_host(machines->driver, &machines->cpu, (struct machine_size){ 0 }),
        .kernel_arguments = machines->settings->kernel_arguments,
        .count_max = machines->settings->template_sizes,
        .bake = machines_bake,
        .changed = report_change,
        .context = machines,
    };
    const struct root_image *root = NULL;
    int r = template_cache_open(&source, &machines->templates, err);
    if (r == 0)
        r = catalog_find(machines->catalog, DEFAULT_TEMPLATE, &root, err);
    if (r < 0)
        return r;
    machines->warm_pool = warm_pool_new(machines, root, default_size(machines->settings));
    return machines->warm_pool ? 0 : error_no_memory(err);
}

static void machines_freep(struct machines **pointer)
{
    CLEANUP(freep) struct machines *machines = TAKE(*pointer);
    if (!machines)
        return;
    workqueue_free(machines->chores);
    template_cache_freep(&machines->templates);
    free(machines->driver);
    free(machines->catalog);
    slots_freep(&machines->slots);
    storage_freep(&machines->storage);
}

/* A restore waits about as much as it computes. */
size_t machines_restores_at_once(void)
{
    return 2 * (size_t)sysconf(_SC_NPROCESSORS_ONLN);
}

int machines_open(const struct worker_settings *settings, const char *run_dir, const struct machine_hooks *hooks,
                  struct machines **out, struct error *err)
{
    CLEANUP(machines_freep) struct machines *machines = malloc(sizeof *machines);
    if (!machines)
        return error_no_memory(err);
    *machines = (struct machines){
        .settings = settings,
        .hooks = *hooks,
        .cpu = host_cpu_read(),
        .holdings = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER },
        .chores = workqueue_new(CHORE_THREADS, CHORES_QUEUED_MAX),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .swept = PTHREAD_COND_INITIALIZER,
    };

    sem_init(&machines->restore_turns, 0, (unsigned)machines_restores_at_once());
    if (settings->cpu_baseline[0])
        text_format(machines->cpu.model, sizeof machines->cpu.model, "baseline %s", settings->cpu_baseline);

    struct driver_trial trial = { machines_try_driver, machines };
    int r = machines->chores ? open_host(machines, run_dir, err) : error_no_memory(err);
    if (r == 0)
        r = driver_choose(settings, &trial, &machines->driver, machines->driver_reason, err);
    if (r == 0)
        r = open_templates(machines, err);
    if (r < 0)
        return r;
    elders_open(settings, machines->driver, elder_is_needed, machines, &machines->elders);
    *out = TAKE(machines);
    return 0;
}

/* It is held for good. A full pool must not stop the worker, since only the worker can delete sandboxes. */
static int hold_default_template(struct machines *machines, struct error *err)
{
    const struct root_image *root = NULL;
    struct template template;
    int r = catalog_find(machines->catalog, DEFAULT_TEMPLATE, &root, err);
    if (r == 0)
        r = template_acquire(machines->templates, root, default_size(machines->settings),
                             machines_step_deadline(machines), &template, err);
    if (r == -ENOSPC)
        log_warn("%s", err->message);
    return r == -ENOSPC ? 0 : r;
}

int machines_start(struct machines *machines, struct error *err)
{
    slots_sweep(machines->slots, machines_step_deadline(machines));
    int r = machines_sweep_volumes(machines, err);
    if (r == 0)
        r = hold_default_template(machines, err);
    if (r < 0)
        return r;
    template_cache_start(machines->templates);
    return warm_pool_start(machines->warm_pool, err);
}

void machines_drain(struct machines *machines)
{
    warm_pool_drain(machines->warm_pool);
    struct deadline deadline = machines_step_deadline(machines);
    LOCK_SCOPE(&machines->mutex);
    while (machines->unswept_count > 0 && deadline_cond_wait(deadline, &machines->swept, &machines->mutex) == 0)
        continue;
}

int machines_list_slots(struct machines *machines, uint32_t **out, size_t *count)
{
    return slots_list(machines->slots, out, count);
}

int machines_find_template(struct machines *machines, const char *name, char digest[TEMPLATE_DIGEST_SIZE],
                           struct error *err)
{
    const struct root_image *root = NULL;
    int r = catalog_find(machines->catalog, name, &root, err);
    return r < 0 ? r : text_copy(digest, TEMPLATE_DIGEST_SIZE, root->digest);
}
