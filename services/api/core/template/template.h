/* A tenant's own templates, and their tags. Results are for message_free(). */
#pragma once

#include "services/api/core/template/depot.h"

#define TEMPLATE_TAG_SIZE 129

/* What the hosts say of one of their own templates. */
struct host_template {
    bool exists;
    char digest[80];
    char driver[16];
    uint64_t size_bytes;
    Bus__Resources defaults;
    /* Changes with the kernel, the daemon, the VMM and the CPU, as saved memory does. Known only for `base`. */
    char machine_key[80];
};

int host_template_read(struct core *core, const char *name, struct host_template *out, struct error *err);

/* Whether a host's template is only the root of a built-in one, and so is not shown. */
bool template_is_prepared_root(const char *name);

/* The name that an alias stands for, or the name itself. */
const char *template_plain_name(const char *name);

/* Refuses what cannot be the name of a tenant's template. */
int template_check_name(const struct template_ref *ref, struct error *err);
int template_check_tags(size_t count, const char *const *tags, struct error *err);

int template_read(const struct template_ref *ref, Bus__OwnTemplate **out, struct error *err);

/* Visits those whose names come after the reference's, in order, for as long as `visit` returns 1. */
int template_list(const struct template_ref *after, int (*visit)(void *context, const Bus__OwnTemplate *template),
                  void *context, struct error *err);

/* It stops builds that are under way. Sandboxes that were made from the template live on. */
int template_delete(const struct template_ref *ref, struct error *err);

/* The empty tag is `latest`, and E2B's clients say `default`. Each stands in for the other where that is absent. */
bool template_tag_is_usual(const char *tag);

/* The ready build that a tag or a build's ID names, or NULL. */
const Bus__Build *template_pick(const Bus__OwnTemplate *template, const char *tag);

/* Gives the tags to the build that `source` names, as for template_pick(). */
int template_tag(const struct template_ref *ref, const char *source, size_t count, const char **tags,
                 Bus__OwnTemplate **out, struct error *err);
int template_untag(const struct template_ref *ref, size_t count, const char **tags, struct error *err);

/* The ERROR_NOT_FOUND for when template_pick() finds none. */
int template_refuse_tag(const struct template_ref *ref, const char *tag, struct error *err);

/* Whether a size is as wanted, where 0 or NULL stands for any. */
static inline bool resources_fit(const Bus__Resources *size, const Bus__Resources *wanted)
{
    return !wanted || ((!wanted->vcpu || wanted->vcpu == size->vcpu) &&
                       (!wanted->memory_mib || wanted->memory_mib == size->memory_mib) &&
                       (!wanted->disk_mib || wanted->disk_mib == size->disk_mib));
}
