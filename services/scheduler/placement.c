#include "services/scheduler/placement.h"

#include "lib/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* A host that sets no limit on vCPUs counts as busy at this many for each core. */
#define USUAL_VCPUS_PER_CORE 4

/* What it is worth, in load, that the template has been booted at that size. */
#define BOOTED_WORTH 0.25

/* How far a host comes towards meeting the demand, from worst to best. */
enum fit {
    FIT_UNLABELLED,
    FIT_INCOMPATIBLE,
    FIT_CLOSED,
    FIT_TOO_LARGE,
    FIT_FULL,
    FIT_NO_TEMPLATE,
    FIT_COLD,
    FIT_WARM,
    FIT_PREFERRED,
};

struct candidate {
    const Bus__Host *host;
    enum fit fit;
    double load; /* The shares of memory and of CPU that would be taken, added up. */
};

static const Bus__Resources no_resources = BUS__RESOURCES__INIT;

struct demand demand_of_create(const Bus__CreateRequest *request)
{
    return (struct demand){ .resources = request->resources,
                            .template_name = request->template_name,
                            .label_count = request->n_host_labels,
                            .labels = request->host_labels,
                            .preferred_host = request->preferred_host };
}

struct demand demand_of_sandbox(const Bus__Sandbox *sandbox)
{
    Bus__Sandbox__State state = sandbox->state;
    return (struct demand){ .resources = sandbox->resources,
                            .is_asleep = state == BUS__SANDBOX__STATE__SUSPENDED ||
                                         state == BUS__SANDBOX__STATE__STOPPED || state == BUS__SANDBOX__STATE__FAILED,
                            .label_count = sandbox->n_host_labels,
                            .labels = sandbox->host_labels,
                            .compatibility = sandbox->compatibility,
                            .excluded_host = sandbox->host };
}

static Bus__Resources size_over(const Bus__Resources *defaults, const Bus__Resources *asked)
{
    Bus__Resources size = defaults ? *defaults : no_resources;
    asked = asked ? asked : &no_resources;
    size.vcpu = asked->vcpu ? asked->vcpu : size.vcpu;
    size.memory_mib = asked->memory_mib ? asked->memory_mib : size.memory_mib;
    size.disk_mib = asked->disk_mib ? asked->disk_mib : size.disk_mib;
    return size;
}

struct demand demand_of_snapshot(const Bus__CreateRequest *request, const Bus__Snapshot *snapshot, Bus__Resources *size)
{
    struct demand demand = demand_of_create(request);
    *size = size_over(snapshot->resources, request->resources);
    demand.resources = size;
    demand.template_name = NULL;
    demand.compatibility = snapshot->compatibility;
    demand.only_host = snapshot->bundle[0] ? NULL : snapshot->host;
    /* Its own host need not fetch it. A template is worth fetching everywhere. */
    if (!request->preferred_host[0] && !snapshot->is_template)
        demand.preferred_host = snapshot->host;
    return demand;
}

static bool is_given(const char *text)
{
    return text && *text;
}

static bool is_named(const Bus__Host *host, const char *name)
{
    return name && strcmp(host->name, name) == 0;
}

static bool has_label(const Bus__Host *host, const char *label)
{
    for (size_t i = 0; i < host->n_labels; i++)
        if (strcmp(host->labels[i], label) == 0)
            return true;
    return false;
}

static const char *label_missing(const Bus__Host *host, const struct demand *demand)
{
    for (size_t i = 0; i < demand->label_count; i++)
        if (!has_label(host, demand->labels[i]))
            return demand->labels[i];
    return NULL;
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

static bool has_room(const Bus__Host *host, const Bus__Resources *size)
{
    return host->sandboxes_live < host->sandboxes_max && host->memory_free_mib >= size->memory_mib &&
           (host->vcpu_max == 0 || (uint64_t)host->vcpu_used + size->vcpu <= host->vcpu_max);
}

static double load_with(const Bus__Host *host, const Bus__Resources *size)
{
    double memory_left = ((double)host->memory_free_mib - size->memory_mib) / (double)MAX(host->memory_total_mib, 1);
    double vcpus = host->vcpu_max ? host->vcpu_max : (double)MAX(host->cores, 1) * USUAL_VCPUS_PER_CORE;
    return 1 - memory_left + ((double)host->vcpu_used + size->vcpu) / vcpus;
}

static const Bus__Template *template_find(const Bus__Host *host, const char *name)
{
    for (size_t i = 0; i < host->n_templates; i++)
        if (strcmp(host->templates[i]->name, name) == 0)
            return host->templates[i];
    return NULL;
}

static const Bus__TemplateSize *booted_find(const Bus__Template *template, const Bus__Resources *size)
{
    for (size_t i = 0; i < template->n_sizes; i++) {
        const Bus__Resources *booted = template->sizes[i]->resources;
        if (booted && booted->vcpu == size->vcpu && booted->memory_mib == size->memory_mib &&
            booted->disk_mib == size->disk_mib)
            return template->sizes[i];
    }
    return NULL;
}

bool host_can_load(const Bus__Host *host, const char *compatibility)
{
    for (size_t i = 0; i < host->n_older_compatibilities; i++)
        if (strcmp(host->older_compatibilities[i], compatibility) == 0)
            return true;
    return strcmp(host->compatibility, compatibility) == 0;
}

/* At best FIT_COLD. */
static enum fit host_fit(const Bus__Host *host, const struct demand *demand, const Bus__Resources *size)
{
    struct error ignored;
    if (label_missing(host, demand))
        return FIT_UNLABELLED;
    if (is_given(demand->compatibility) && !host_can_load(host, demand->compatibility))
        return FIT_INCOMPATIBLE;
    if (!host->accepting || host->is_cordoned || host->is_lost)
        return FIT_CLOSED;
    if (size_check(host, size, &ignored) < 0)
        return FIT_TOO_LARGE;
    return demand->is_asleep || has_room(host, size) ? FIT_COLD : FIT_FULL;
}

static struct candidate candidate_of(const Bus__Host *host, const struct demand *demand)
{
    Bus__Resources size = size_over(host->defaults, demand->resources);
    struct candidate candidate = { host, host_fit(host, demand, &size), load_with(host, &size) };
    if (candidate.fit == FIT_COLD && is_given(demand->template_name)) {
        const Bus__Template *template = template_find(host, demand->template_name);
        const Bus__TemplateSize *booted = template ? booted_find(template, &size) : NULL;
        if (!template)
            candidate.fit = FIT_NO_TEMPLATE;
        else if (booted && booted->warm_count > 0)
            candidate.fit = FIT_WARM;
        else if (booted)
            candidate.load -= BOOTED_WORTH;
    }
    if (candidate.fit >= FIT_COLD && is_named(host, demand->preferred_host))
        candidate.fit = FIT_PREFERRED;
    return candidate;
}

static bool candidate_beats(struct candidate a, struct candidate b)
{
    if (!b.host || a.fit != b.fit)
        return !b.host || a.fit > b.fit;
    return a.load < b.load;
}

static int fullness_explain(const Bus__Host *host, const Bus__Resources *size, struct error *err)
{
    char vcpus[64] = "";
    if (host->vcpu_max)
        text_format(vcpus, sizeof(vcpus), ", with %u of at most %u vCPUs", host->vcpu_used, host->vcpu_max);
    return error_refuse(err, ERROR_CAPACITY,
                        "no host has room for a sandbox of %u MiB: the emptiest has %" PRIu64
                        " MiB free and runs %u of at most %u sandboxes%s",
                        size->memory_mib, host->memory_free_mib, host->sandboxes_live, host->sandboxes_max, vcpus);
}

static int refusal_explain(struct candidate best, const struct demand *demand, struct error *err)
{
    const char *other = is_given(demand->excluded_host) ? "other " : "";
    if (!best.host || best.fit == FIT_CLOSED)
        return error_refuse(err, ERROR_UNAVAILABLE, "no %sworker %sis taking sandboxes", other,
                            demand->label_count ? "with those labels " : "");
    if (best.fit == FIT_UNLABELLED)
        return error_refuse(err, ERROR_PRECONDITION, "no %shost has all the labels in host_labels: %s lacks %s", other,
                            best.host->name, label_missing(best.host, demand));
    if (best.fit == FIT_INCOMPATIBLE)
        return error_refuse(err, ERROR_PRECONDITION,
                            "no %shost is compatible with its saved memory, which needs \"%s\": %s has \"%s\"", other,
                            demand->compatibility, best.host->name, best.host->compatibility);
    Bus__Resources size = size_over(best.host->defaults, demand->resources);
    return best.fit == FIT_TOO_LARGE ? size_check(best.host, &size, err) : fullness_explain(best.host, &size, err);
}

int placement_choose(Bus__Host *const *hosts, size_t host_count, const struct demand *demand, struct placement *out,
                     struct error *err)
{
    struct candidate best[PLACEMENT_CHOICES_MAX] = { 0 };
    for (size_t i = 0; i < host_count; i++) {
        if (is_named(hosts[i], demand->excluded_host) ||
            (is_given(demand->only_host) && !is_named(hosts[i], demand->only_host)))
            continue;
        struct candidate candidate = candidate_of(hosts[i], demand);
        for (size_t rank = 0; rank < PLACEMENT_CHOICES_MAX && candidate.host; rank++) {
            if (candidate_beats(candidate, best[rank])) {
                struct candidate displaced = best[rank];
                best[rank] = candidate;
                candidate = displaced;
            }
        }
    }
    if (best[0].fit < FIT_NO_TEMPLATE)
        return refusal_explain(best[0], demand, err);

    out->lacks_template = best[0].fit == FIT_NO_TEMPLATE;
    enum fit least = out->lacks_template ? FIT_NO_TEMPLATE : FIT_COLD;
    for (out->count = 0; out->count < PLACEMENT_CHOICES_MAX && best[out->count].fit >= least; out->count++)
        text_copy(out->hosts[out->count], NAME_SIZE, best[out->count].host->name);
    return 0;
}

void placement_debit(Bus__Host *host, const struct demand *demand)
{
    if (demand->is_asleep)
        return;
    Bus__Resources size = size_over(host->defaults, demand->resources);
    host->memory_free_mib -= MIN(size.memory_mib, host->memory_free_mib);
    host->vcpu_used += size.vcpu;
    host->sandboxes_live++;
}
