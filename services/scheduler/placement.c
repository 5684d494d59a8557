#include "services/scheduler/placement.h"

#include "lib/text.h"

#include <inttypes.h>
#include <string.h>

/* How far a host comes towards taking the request, from worst to best. */
enum fit { FIT_CLOSED, FIT_TOO_LARGE, FIT_FULL, FIT_NO_TEMPLATE, FIT_COLD, FIT_WARM };

struct candidate {
    const Bus__Host *host;
    enum fit fit;
};

static const Bus__Resources no_resources = BUS__RESOURCES__INIT;

static Bus__Resources size_on(const Bus__Host *host, const Bus__CreateRequest *request)
{
    Bus__Resources size = host->defaults ? *host->defaults : no_resources;
    const Bus__Resources *asked = request->resources ? request->resources : &no_resources;
    size.vcpu = asked->vcpu ? asked->vcpu : size.vcpu;
    size.memory_mib = asked->memory_mib ? asked->memory_mib : size.memory_mib;
    size.disk_mib = asked->disk_mib ? asked->disk_mib : size.disk_mib;
    return size;
}

static int size_check(const Bus__Host *host, const Bus__Resources *size, struct error *err)
{
    const Bus__Resources *largest = host->largest ? host->largest : &no_resources;
    const struct {
        const char *field;
        uint32_t asked, allowed;
    } limits[] = {
        { "resources.vcpu", size->vcpu, largest->vcpu },
        { "resources.memory_mib", size->memory_mib, largest->memory_mib },
        { "resources.disk_mib", size->disk_mib, largest->disk_mib },
    };
    for (size_t i = 0; i < sizeof(limits) / sizeof(limits[0]); i++) {
        if (limits[i].asked > limits[i].allowed) {
            int r = error_refuse(err, ERROR_INVALID, "%s is %u, and the operator allows at most %u", limits[i].field,
                                 limits[i].asked, limits[i].allowed);
            error_add_detail(err, "field", limits[i].field);
            return r;
        }
    }
    return 0;
}

static bool template_is_warm(const Bus__Template *template, const Bus__Resources *size)
{
    for (size_t i = 0; i < template->n_sizes; i++) {
        const Bus__Resources *ready = template->sizes[i]->resources;
        if (template->sizes[i]->warm_count > 0 && ready && ready->vcpu == size->vcpu &&
            ready->memory_mib == size->memory_mib && ready->disk_mib == size->disk_mib)
            return true;
    }
    return false;
}

static enum fit host_fit(const Bus__Host *host, const Bus__CreateRequest *request)
{
    struct error ignored;
    Bus__Resources size = size_on(host, request);
    if (!host->accepting)
        return FIT_CLOSED;
    if (size_check(host, &size, &ignored) < 0)
        return FIT_TOO_LARGE;
    if (host->sandboxes_live >= host->sandboxes_max || host->memory_free_mib < size.memory_mib)
        return FIT_FULL;
    for (size_t i = 0; i < host->n_templates; i++)
        if (strcmp(host->templates[i]->name, request->template_name) == 0)
            return template_is_warm(host->templates[i], &size) ? FIT_WARM : FIT_COLD;
    /* Still a choice, if there is no better: an unknown template must fail as an operation, which a worker records. */
    return FIT_NO_TEMPLATE;
}

static bool candidate_beats(struct candidate a, struct candidate b)
{
    if (!b.host || a.fit != b.fit)
        return !b.host || a.fit > b.fit;
    return a.host->memory_free_mib > b.host->memory_free_mib;
}

static int refusal_explain(struct candidate best, const Bus__CreateRequest *request, struct error *err)
{
    if (!best.host || best.fit == FIT_CLOSED)
        return error_refuse(err, ERROR_UNAVAILABLE, "no worker is taking sandboxes");
    Bus__Resources size = size_on(best.host, request);
    if (best.fit == FIT_TOO_LARGE)
        return size_check(best.host, &size, err);
    return error_refuse(err, ERROR_CAPACITY,
                        "no host has room for a sandbox of %u MiB: the emptiest has %" PRIu64
                        " MiB free and runs %u of at most %u sandboxes",
                        size.memory_mib, best.host->memory_free_mib, best.host->sandboxes_live,
                        best.host->sandboxes_max);
}

int placement_choose(Bus__Host *const *hosts, size_t host_count, const Bus__CreateRequest *request,
                     struct placement *out, struct error *err)
{
    struct candidate best[PLACEMENT_CHOICES_MAX] = { 0 };
    for (size_t i = 0; i < host_count; i++) {
        struct candidate candidate = { hosts[i], host_fit(hosts[i], request) };
        for (size_t rank = 0; rank < PLACEMENT_CHOICES_MAX && candidate.host; rank++) {
            if (candidate_beats(candidate, best[rank])) {
                struct candidate displaced = best[rank];
                best[rank] = candidate;
                candidate = displaced;
            }
        }
    }
    if (best[0].fit < FIT_NO_TEMPLATE)
        return refusal_explain(best[0], request, err);

    enum fit least = best[0].fit == FIT_NO_TEMPLATE ? FIT_NO_TEMPLATE : FIT_COLD;
    for (out->count = 0; out->count < PLACEMENT_CHOICES_MAX && best[out->count].fit >= least; out->count++)
        text_copy(out->hosts[out->count], NAME_SIZE, best[out->count].host->name);
    return 0;
}
