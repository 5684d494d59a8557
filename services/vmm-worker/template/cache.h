/* Templates: root images that have been booted at one size and saved. Each is two volumes, its image and its disk,
 * and has a key made of all that it depends on. It may be used from any thread. */
#pragma once

#include "services/vmm-worker/template/catalog.h"
#include "services/vmm-worker/template/manifest.h"

#define TEMPLATE_VOLUME_PREFIX "template_"

struct template
{
    const struct root_image *root;
    struct machine_size size;
    char key[MANIFEST_HASH_SIZE];
    struct volume_name image;
    struct volume_name disk;
};

struct template_source {
    struct storage *storage;
    const struct catalog *catalog;
    struct manifest host;
    const char *kernel_arguments;
    size_t count_max; /* Above it the least recently used go, once nothing holds them. */
    /* Makes both volumes, or neither. The image's manifest comes last and carries the key. */
    int (*bake)(void *context, const struct template *template, struct deadline deadline, struct error *err);
    void (*changed)(void *context);
    void *context;
};

struct template_cache;

/* Finds the templates in the pool, and removes none. */
int template_cache_open(const struct template_source *source, struct template_cache **out, struct error *err);
void template_cache_freep(struct template_cache **cache);

/* From now on, what is out of date or over the bound is removed as soon as nothing holds it. */
void template_cache_start(struct template_cache *cache);

/* Gives a template and holds it. A missing one is baked first, once however many ask. */
int template_acquire(struct template_cache *cache, const struct root_image *root, struct machine_size size,
                     struct deadline deadline, struct template *out, struct error *err);

/* False for an image that is not a template's. */
bool template_hold(struct template_cache *cache, struct volume_name image);
void template_release(struct template_cache *cache, struct volume_name image);

/* It is damaged: nobody else gets it. */
void template_discard(struct template_cache *cache, struct volume_name image);

/* The templates that are ready for use, in an array from malloc. */
int template_cache_list(struct template_cache *cache, struct template **out, size_t *count);

bool template_cache_owns(struct template_cache *cache, struct volume_name volume);
