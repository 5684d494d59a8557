/* What the files of depot/ share. */
#pragma once

#include "lib/bus.h"
#include "lib/recipe.h"
#include "lib/sql.h"

#include <limits.h>

struct depot {
    struct bus *bus;
    struct blob_store *blobs;
    const char *host_name;
    char uploads_dir[PATH_MAX];
    struct sql *sql;
    pthread_cond_t changed; /* With the database's lock. */
    unsigned waiting_readers;
    pthread_mutex_t sweep_lock;
};

typedef int depot_handler(void *depot, const struct bus_caller *caller, const void *request, struct error *err);

/* store.c. The database is locked. */

int store_open(struct depot *depot, const char *state_dir, struct error *err);

/* It first brings the tenant's catalogue up to date, so call it before a transaction begins. */
int store_load(struct depot *depot, const Bus__TemplateRef *ref, Bus__OwnTemplate **out, struct error *err);

/* A template that is new is not stored until it is saved. */
int store_load_or_make(struct depot *depot, const Bus__TemplateRef *ref, Bus__OwnTemplate **out, struct error *err);

/* `build` points into `template`. */
int store_load_build(struct depot *depot, const Bus__TemplateRef *ref, const char *id, Bus__OwnTemplate **template,
                     Bus__Build **build, struct error *err);

/* Commits the transaction, which it begins if need be, with the template in it. Builds that no longer need their layers
 * let go of them, and the oldest of those are forgotten. Follow with layers_sweep(). */
int store_save(struct depot *depot, Bus__OwnTemplate *template, struct sql **transaction, struct error *err);

/* The same for a runner's sign of life, which other hosts can do without. It lets go of nothing. */
int store_save_progress(struct depot *depot, Bus__OwnTemplate *template, struct sql **transaction, struct error *err);
int store_remove(struct depot *depot, const Bus__OwnTemplate *template, struct error *err);

/* These two are parts of a transaction. */
int store_forget_build(struct depot *depot, Bus__Build *build, bool keeps_log, struct error *err);
int store_write(struct depot *depot, const Bus__OwnTemplate *template, struct error *err);

/* catalogue.c. The database is locked. */

/* Takes in what other hosts have done to the tenant's templates. With `takes_over` this host becomes their keeper.
 * Returns 1 if it is the keeper, 0 if not, or a negative errno. */
int catalogue_refresh(struct depot *depot, const char *tenant, bool takes_over, struct error *err);

/* Commits the transaction, once every host can see the tenant's part of it. */
int catalogue_commit(struct depot *depot, const char *tenant, struct sql **transaction, struct error *err);

/* copy.c. The database is locked. */

int copy_export(struct depot *depot, const char *tenant, Bus__CatalogueCopy **out, struct error *err);

/* Replaces all of the tenant's. It is a part of a transaction. */
int copy_import(struct depot *depot, const char *tenant, Bus__CatalogueCopy *copy, struct error *err);

/* templates.c */

depot_handler handle_get, handle_list, handle_delete, handle_tag;
int tags_assign(Bus__OwnTemplate *template, size_t count, const char *const *tags, const char *build_id,
                struct error *err);

/* builds.c */

depot_handler handle_build_open, handle_build_claim, handle_build_report, handle_build_read;
int build_read_recipe(struct depot *depot, const Bus__Build *build, Bus__Recipe **out, struct error *err);

/* layers.c */

depot_handler handle_layer_hold, handle_layer_put;

/* A part of a transaction. */
int layer_store(struct depot *depot, const char *tenant, const char *build_id, const Bus__Layer *layer,
                struct error *err);

/* Deletes the snapshots that no build holds. What fails is left for the next sweep. The database is not locked. */
void layers_sweep(struct depot *depot);

/* uploads.c */

depot_handler handle_upload_write, handle_upload_read;

/* Removes the uploads that nobody has asked for since then: the template's, or with NULL everyone's. */
void uploads_prune(const struct depot *depot, const Bus__OwnTemplate *template, uint64_t before_ms);

/* expiry.c */

/* For how long uploads are kept, the good steps of a failed build, and a template with no tag. */
#define LEFTOVER_LIFE_MS ((uint64_t)24 * 60 * 60 * 1000)

bool build_has_expired(const Bus__Build *build);
int expiry_start(struct depot *depot, struct error *err);
