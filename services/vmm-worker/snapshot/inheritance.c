#include "services/vmm-worker/snapshot/inheritance.h"

#include "lib/cleanup.h"
#include "lib/message.h"
#include "services/vmm-worker/snapshot/store.h"

#include <string.h>

static int choose_size(const Bus__Snapshot *snapshot, const Bus__Resources *asked, Bus__Resources *size,
                       struct error *err)
{
    const Bus__Resources *had = snapshot->resources;
    *size = *had;
    if (!asked)
        return 0;
    size->vcpu = asked->vcpu ? asked->vcpu : had->vcpu;
    size->memory_mib = asked->memory_mib ? asked->memory_mib : had->memory_mib;
    size->disk_mib = asked->disk_mib ? asked->disk_mib : had->disk_mib;
    if (snapshot->type == BUS__SNAPSHOT__TYPE__DISK ||
        (size->vcpu == had->vcpu && size->memory_mib == had->memory_mib && size->disk_mib == had->disk_mib))
        return 0;
    return error_refuse(err, ERROR_INVALID, "a full snapshot keeps its size: %u vCPUs, %u MiB of memory and %u of disk",
                        had->vcpu, had->memory_mib, had->disk_mib);
}

static bool sets_variable(const Bus__CreateRequest *request, const char *name)
{
    for (size_t i = 0; i < request->n_env; i++)
        if (strcmp(request->env[i]->name, name) == 0)
            return true;
    return false;
}

int inheritance_fill_request(struct worker *worker, const Bus__CreateRequest *request, Bus__CreateRequest **out,
                             struct error *err)
{
    CLEANUP(message_freep) Bus__StoredSnapshot *stored = NULL;
    Bus__Resources size;
    int r = snapshot_find(worker, request->target->tenant, request->snapshot_id, &stored, err);
    if (r >= 0)
        r = choose_size(stored->record, request->resources, &size, err);
    if (r < 0)
        return r;

    const Bus__StoredEnvironment *inherited = stored->environment;
    CLEANUP(freep)
    Guest__Variable **env = calloc(inherited->n_variables + request->n_env + 1, sizeof(Guest__Variable *));
    if (!env)
        return error_no_memory(err);
    Bus__CreateRequest filled = *request;
    filled.env = env;
    filled.n_env = 0;
    for (size_t i = 0; i < inherited->n_variables; i++)
        if (!sets_variable(request, inherited->variables[i]->name))
            env[filled.n_env++] = inherited->variables[i];
    for (size_t i = 0; i < request->n_env; i++)
        env[filled.n_env++] = request->env[i];
    filled.resources = &size;
    filled.snapshot_id = stored->record->id;
    filled.is_from_template = stored->record->is_template;
    filled.template_name = stored->record->template_name;
    *out = message_copy(&filled.base);
    return *out ? 0 : error_no_memory(err);
}
