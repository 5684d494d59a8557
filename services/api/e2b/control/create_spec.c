#include "services/api/e2b/control/create_spec.h"

#include "lib/cleanup.h"
#include "services/api/json/field.h"
#include "services/api/spec/command_spec.h"
#include "services/api/spec/sandbox_spec.h"

#include <string.h>

#define SECONDS_MAX (100ULL * 366 * 24 * 3600)
#define HOST_MASK_MAX_BYTES 255
#define HOST_MASK_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-:[]${}"

int e2b_spec_timeout(const json_t *body, uint64_t default_s, uint64_t *out_ms, struct error *err)
{
    uint64_t seconds = default_s;
    int r = field_number(body, "timeout", 0, SECONDS_MAX, &seconds, err);
    if (r == 0)
        *out_ms = seconds ? seconds * 1000 : 1;
    return r;
}

int e2b_spec_retention(const json_t *body, uint64_t *out_ms, struct error *err)
{
    uint64_t seconds = 0;
    int r = field_number(body, "pausedRetentionSeconds", 1, SECONDS_MAX, &seconds, err);
    if (r == 0)
        *out_ms = seconds * 1000;
    return r;
}

int e2b_spec_size(const json_t *body, Bus__Resources *out, struct error *err)
{
    bus__resources__init(out);
    int r = field_u32(body, "cpuCount", 1, SANDBOX_VCPU_MAX, &out->vcpu, err);
    return r < 0 ? r : field_u32(body, "memoryMB", SANDBOX_MEMORY_MIN_MIB, INT32_MAX, &out->memory_mib, err);
}

/* A client that sends one of these relies on it, so it is never ignored. */
static int refuse_unsupported(const json_t *body, const json_t *network, struct error *err)
{
    const char *name = NULL;
    if (json_array_size(field_get(body, "volumeMounts")) > 0)
        name = "volumeMounts";
    else if (field_get(body, "mcp"))
        name = "mcp";
    else if (json_object_size(field_get(field_get(body, "iam"), "tokens")) > 0)
        name = "iam";
    else if (json_array_size(field_get(network, "httpsPorts")) > 0)
        name = "network.httpsPorts";
    else if (field_get(network, "exposeLocalhostPorts") && !json_is_true(field_get(network, "exposeLocalhostPorts")))
        name = "network.exposeLocalhostPorts: false";
    return name ? field_refuse(err, name, "is not supported by Berth") : 0;
}

static int parse_lifetime(const json_t *body, uint64_t default_timeout_s, Bus__Lifetime *out, struct error *err)
{
    bool pauses = false, keeps_memory = true, resumes = false;
    json_t *resume = NULL;
    bus__lifetime__init(out);
    if (e2b_spec_timeout(body, default_timeout_s, &out->timeout_ms, err) < 0 ||
        e2b_spec_retention(body, &out->retention_ms, err) < 0 || field_flag(body, "autoPause", &pauses, err) < 0 ||
        field_flag(body, "autoPauseMemory", &keeps_memory, err) < 0 ||
        field_object(body, "autoResume", &resume, err) < 0 ||
        field_flag(resume, "autoResume.enabled", &resumes, err) < 0)
        return -EINVAL;
    if (resumes && pauses && !keeps_memory)
        return field_refuse(err, "autoResume", "needs autoPauseMemory: traffic does not boot a sandbox");

    if (pauses)
        out->ending = keeps_memory ? BUS__LIFETIME__ENDING__SUSPEND : BUS__LIFETIME__ENDING__STOP;
    out->wakes_on_use = resumes;
    return 0;
}

static int parse_ingress(const json_t *network, Bus__Ingress *out, struct error *err)
{
    bool is_public = true;
    bus__ingress__init(out);
    if (field_flag(network, "network.allowPublicTraffic", &is_public, err) < 0 ||
        field_text(network, "network.maskRequestHost", HOST_MASK_MAX_BYTES, &out->host_mask, err) < 0)
        return -EINVAL;
    if (out->host_mask[strspn(out->host_mask, HOST_MASK_CHARACTERS)])
        return field_refuse(err, "network.maskRequestHost", "must be a host, such as localhost:${PORT}");
    out->is_public = is_public;
    return 0;
}

int e2b_create_spec_parse(const json_t *body, uint64_t default_timeout_s, struct arena *arena, Bus__CreateRequest *out,
                          struct error *err)
{
    struct {
        Bus__Resources size;
        Bus__Lifetime lifetime;
        Bus__Ingress ingress;
    } *parts = arena_alloc(arena, 1, sizeof(*parts));
    if (!parts)
        return error_no_memory(err);

    json_t *network = NULL;
    if (field_object(body, "network", &network, err) < 0 || refuse_unsupported(body, network, err) < 0 ||
        command_spec_variables(body, "envVars", arena, &out->n_env, &out->env, err) < 0 ||
        sandbox_spec_metadata(body, arena, &out->n_metadata, &out->metadata, err) < 0 ||
        e2b_spec_size(body, &parts->size, err) < 0 ||
        parse_lifetime(body, default_timeout_s, &parts->lifetime, err) < 0 ||
        parse_ingress(network, &parts->ingress, err) < 0)
        return error_kind_code(err->kind);
    out->resources = parts->size.vcpu || parts->size.memory_mib ? &parts->size : NULL;
    out->lifetime = &parts->lifetime;
    out->ingress = &parts->ingress;
    return 0;
}
