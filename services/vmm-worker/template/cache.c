#include "services/vmm-worker/template/cache.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/queue.h>

#define DISK_PREFIX "seed_"

/* Raise it when a driver comes to boot its guests in a way that saved templates need too. */
#define BOOT_REVISION 2

enum entry_state { ENTRY_BAKING, ENTRY_READY, ENTRY_STALE };

struct entry {
    TAILQ_ENTRY(entry) link;
    struct template template;
    enum entry_state state;
    unsigned holders;
};

struct template_cache {
    struct template_source source;
    pthread_mutex_t mutex;
    pthread_cond_t baked;
    TAILQ_HEAD(, entry) entries; /* The least recently used first. */
    bool is_started;
};

static struct template template_describe(const struct template_source *source, const struct root_image *root,
                                         struct machine_size size)
{
    const struct manifest *host = &source->host;
    char facts[512 + VM_KERNEL_ARGUMENTS_MAX];
    text_format(facts, sizeof facts, "%d\n%s\n%s\n%s\n%s\n%s\n%s\n%s\n%u %u %u", BOOT_REVISION, root->digest,
                source->catalog->kernel.text, source->kernel_arguments, host->driver, host->accel, host->vmm_version,
                host->cpu_model, size.vcpus, size.memory_mib, size.disk_mib);

    struct template template = { .root = root, .size = size };
    text_copy(template.key, sizeof template.key, digest_of(facts, strlen(facts)).hex);
    return template;
}

static struct entry *entry_add(struct template_cache *cache, struct template template, struct volume_name image,
                               enum entry_state state)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return NULL;
    template.image = image;
    text_format(template.disk.text, sizeof template.disk.text, DISK_PREFIX "%s",
                text_after(image.text, TEMPLATE_VOLUME_PREFIX));
    *entry = (struct entry){ .template = template, .state = state };
    TAILQ_INSERT_TAIL(&cache->entries, entry, link);
    return entry;
}

static struct entry *entry_by_key(struct template_cache *cache, const char *key)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &cache->entries, link)
        if (entry->state != ENTRY_STALE && strcmp(entry->template.key, key) == 0)
            break;
    return entry;
}

static struct entry *entry_by_volume(struct template_cache *cache, struct volume_name volume)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &cache->entries, link)
        if (volume_name_equals(entry->template.image, volume) || volume_name_equals(entry->template.disk, volume))
            break;
    return entry;
}

/* One that is damaged or out of date is noted too, since a VM may still map it. */
static struct entry *entry_recover(struct template_cache *cache, struct volume_name image)
{
    const struct template_source *source = &cache->source;
    char path[PATH_MAX];
    struct manifest manifest;
    struct error ignored = { 0 };
    if (manifest_check_image(volume_path(source->storage, image, NULL, path), &source->host, &manifest, &ignored) ==
        0) {
        for (size_t i = 0; i < source->catalog->count; i++) {
            struct template wanted = template_describe(source, &source->catalog->roots[i], manifest.size);
            if (strcmp(wanted.key, manifest.template_key) == 0 && !entry_by_key(cache, wanted.key))
                return entry_add(cache, wanted, image, ENTRY_READY);
        }
    }
    return entry_add(cache, (struct template){ 0 }, image, ENTRY_STALE);
}

int template_cache_open(const struct template_source *source, struct template_cache **out, struct error *err)
{
    CLEANUP(template_cache_freep) struct template_cache *cache = malloc(sizeof *cache);
    if (!cache)
        return error_no_memory(err);
    *cache = (struct template_cache){ .source = *source };
    pthread_mutex_init(&cache->mutex, NULL);
    pthread_cond_init(&cache->baked, NULL);
    TAILQ_INIT(&cache->entries);

    CLEANUP(freep) struct volume_name *volumes = NULL;
    size_t count = 0;
    int r = storage_list(source->storage, &volumes, &count, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++)
        if (text_after(volumes[i].text, TEMPLATE_VOLUME_PREFIX) && !entry_recover(cache, volumes[i]))
            return error_no_memory(err);
    *out = TAKE(cache);
    return 0;
}

void template_cache_freep(struct template_cache **cache)
{
    for (struct entry *entry = *cache ? TAILQ_FIRST(&(*cache)->entries) : NULL, *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        free(entry);
    }
    free(TAKE(*cache));
}

static struct entry *take_unwanted(struct template_cache *cache)
{
    LOCK_SCOPE(&cache->mutex);
    size_t ready = 0;
    struct entry *entry;
    TAILQ_FOREACH (entry, &cache->entries, link)
        ready += entry->state == ENTRY_READY;

    TAILQ_FOREACH (entry, &cache->entries, link) {
        if (cache->is_started && entry->holders == 0 &&
            (entry->state == ENTRY_STALE || ready > cache->source.count_max)) {
            TAILQ_REMOVE(&cache->entries, entry, link);
            return entry;
        }
    }
    return NULL;
}

static void trim(struct template_cache *cache)
{
    for (struct entry *entry; (entry = take_unwanted(cache)); free(entry)) {
        volume_discard(cache->source.storage, entry->template.image);
        volume_discard(cache->source.storage, entry->template.disk);
        cache->source.changed(cache->source.context);
    }
}

void template_cache_start(struct template_cache *cache)
{
    {
        LOCK_SCOPE(&cache->mutex);
        cache->is_started = true;
    }
    trim(cache);
}

/* Holds the entry with the wanted key. If there was none, it is new and the caller must bake it. */
static int entry_claim(struct template_cache *cache, const struct template *wanted, struct deadline deadline,
                       struct template *out, bool *must_bake, struct error *err)
{
    LOCK_SCOPE(&cache->mutex);
    struct entry *entry;
    while ((entry = entry_by_key(cache, wanted->key)) && entry->state == ENTRY_BAKING)
        if (deadline_cond_wait(deadline, &cache->baked, &cache->mutex) < 0)
            return error_set(err, -ETIMEDOUT, "the template \"%s\" is still being booted at this size",
                             wanted->root->name);

    *must_bake = !entry;
    if (!entry && !(entry = entry_add(cache, *wanted, volume_name_new(TEMPLATE_VOLUME_PREFIX), ENTRY_BAKING)))
        return error_no_memory(err);
    entry->holders++;
    TAILQ_REMOVE(&cache->entries, entry, link);
    TAILQ_INSERT_TAIL(&cache->entries, entry, link);
    *out = entry->template;
    return 0;
}

static bool entry_change(struct template_cache *cache, struct volume_name image, const enum entry_state *state,
                         int more_holders)
{
    LOCK_SCOPE(&cache->mutex);
    struct entry *entry = entry_by_volume(cache, image);
    if (!entry)
        return false;
    entry->holders += (unsigned)more_holders;
    if (state) {
        entry->state = *state;
        pthread_cond_broadcast(&cache->baked);
    }
    return true;
}

int template_acquire(struct template_cache *cache, const struct root_image *root, struct machine_size size,
                     struct deadline deadline, struct template *out, struct error *err)
{
    uint64_t least_mib = (root->size_bytes + (1 << 20) - 1) >> 20;
    if (size.disk_mib < least_mib)
        return error_refuse(err, ERROR_INVALID, "disk_mib is %u, but the template \"%s\" needs at least %" PRIu64,
                            size.disk_mib, root->name, least_mib);

    struct template template = template_describe(&cache->source, root, size);
    bool must_bake = false;
    int r = entry_claim(cache, &template, deadline, &template, &must_bake, err);
    if (r == 0 && must_bake) {
        r = catalog_import(cache->source.storage, root, err);
        if (r == 0)
            r = cache->source.bake(cache->source.context, &template, deadline, err);
        entry_change(cache, template.image, &(enum entry_state){ r < 0 ? ENTRY_STALE : ENTRY_READY }, r < 0 ? -1 : 0);
        trim(cache);
        cache->source.changed(cache->source.context);
    }
    if (r == 0)
        *out = template;
    return r;
}

bool template_hold(struct template_cache *cache, struct volume_name image)
{
    return entry_change(cache, image, NULL, 1);
}

void template_release(struct template_cache *cache, struct volume_name image)
{
    entry_change(cache, image, NULL, -1);
    trim(cache);
}

void template_discard(struct template_cache *cache, struct volume_name image)
{
    entry_change(cache, image, &(enum entry_state){ ENTRY_STALE }, 0);
}

int template_cache_list(struct template_cache *cache, struct template **out, size_t *count)
{
    LOCK_SCOPE(&cache->mutex);
    size_t total = 0;
    const struct entry *entry;
    TAILQ_FOREACH (entry, &cache->entries, link)
        total++;
    struct template *templates = calloc(total + 1, sizeof *templates);
    if (!templates)
        return -ENOMEM;

    *count = 0;
    TAILQ_FOREACH (entry, &cache->entries, link)
        if (entry->state == ENTRY_READY)
            templates[(*count)++] = entry->template;
    *out = templates;
    return 0;
}

bool template_cache_owns(struct template_cache *cache, struct volume_name volume)
{
    LOCK_SCOPE(&cache->mutex);
    return entry_by_volume(cache, volume);
}
