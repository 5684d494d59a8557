#include "services/api/core/template/resolve.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/template/builtin.h"

#include <string.h>

static int pick_by_digest(const struct template_ref *template, const char *digest, Bus__Build **out, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    int r = template_read(template, &record, err);
    for (size_t i = r < 0 ? 0 : record->n_builds; i-- > 0;) {
        const Bus__Build *build = template_pick(record, record->builds[i]->id);
        if (build && text_after(build->outcome->digest, digest))
            return (*out = message_copy(&build->base)) ? 0 : error_no_memory(err);
    }
    return r < 0 ? r
                 : error_refuse(err, ERROR_NOT_FOUND, "the template '%s' has no ready build with the digest %s",
                                template->name, digest);
}

static bool is_unknown(const struct template_ref *template)
{
    struct error err = { 0 };
    return template_read(template, NULL, &err) < 0 && err.kind == ERROR_NOT_FOUND;
}

int template_resolve(const struct operation_caller *caller, Bus__CreateRequest *request, struct snapshot_id *snapshot,
                     struct error *err)
{
    const char *name = template_plain_name(request->template_name);
    if (*request->snapshot_id || strcmp(name, "base") == 0)
        return 0;
    struct host_template hosted;
    struct template_ref template;
    int r = host_template_read(caller->core, name, &hosted, err);
    /* The hosts' templates have no tags. */
    if (hosted.exists && template_tag_is_usual(request->template_tag))
        request->template_tag = "";
    if (r < 0 || hosted.exists || (r = template_ref_init(&template, caller->core, caller->tenant, name, err)) < 0)
        return r;

    CLEANUP(message_freep) Bus__Build *build = NULL;
    r = *request->template_digest ? pick_by_digest(&template, request->template_digest, &build, err)
                                  : builtin_or_own_build(&template, request->template_tag, request->resources,
                                                         caller->client_fd, &build, err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND && is_unknown(&template)) {
        request->template_tag = "";
        return 0;
    }
    if (r < 0)
        return r;

    const Bus__Build__Outcome *outcome = build->outcome;
    const Bus__Resources *size = outcome->resources;
    bool fits = resources_fit(size, request->resources);
    if (!fits && outcome->has_start_command)
        return error_refuse(err, ERROR_INVALID,
                            "the template '%s' holds a running start command, so its size is fixed: %u vCPUs, %u MiB "
                            "of memory and %u MiB of disk. Build it at the size that you need",
                            name, size->vcpu, size->memory_mib, size->disk_mib);
    if (snapshot_id_parse(fits ? outcome->full_snapshot_id : outcome->disk_snapshot_id, snapshot) < 0)
        return error_set(err, -EBADMSG, "the record of the template '%s' is damaged", name);
    request->snapshot_id = snapshot->text;
    return 0;
}
