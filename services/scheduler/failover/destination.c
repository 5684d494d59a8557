#include "services/scheduler/failover/destination.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

bool move_was_refused_by(const Bus__Move *move, const char *host)
{
    for (size_t i = 0; i < move->n_refusers; i++)
        if (strcmp(move->refusers[i], host) == 0)
            return true;
    return false;
}

static bool host_is_other(const Bus__Host *host, const Bus__Move *move)
{
    return !host->is_lost && strcmp(host->name, move->from_host) != 0;
}

/* A compatible host that is only full, or cordoned, is worth waiting for. */
static bool memory_is_stranded(const struct survey *survey, const Bus__Move *move, const char *compatibility)
{
    bool has_others = false;
    for (size_t i = 0; i < survey->count; i++) {
        if (!host_is_other(survey->hosts[i], move))
            continue;
        if (host_can_load(survey->hosts[i], compatibility))
            return false;
        has_others = true;
    }
    return has_others && compatibility[0];
}

int destination_choose(struct survey *survey, const Bus__Sandbox *sandbox, const Bus__Move *move,
                       struct destination *out, struct error *err)
{
    if (move->is_recovery && !sandbox->upload)
        return error_refuse(err, ERROR_PRECONDITION, "host %s is lost, and had uploaded no checkpoint of the sandbox",
                            move->from_host);
    struct demand demand = demand_of_sandbox(sandbox);
    demand.is_asleep &= !move->needs_room;
    demand.excluded_host = move->from_host;
    bool gives_up_memory = move->is_recovery && memory_is_stranded(survey, move, sandbox->upload->compatibility);
    if (move->is_recovery)
        demand.compatibility = gives_up_memory ? NULL : sandbox->upload->compatibility;

    CLEANUP(freep) Bus__Host **hosts = calloc(survey->count + 1, sizeof(Bus__Host *));
    if (!hosts)
        return error_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < survey->count; i++)
        if (host_is_other(survey->hosts[i], move) && !move_was_refused_by(move, survey->hosts[i]->name))
            hosts[count++] = survey->hosts[i];
    struct placement placement;
    int r = placement_choose(hosts, count, &demand, &placement, err);
    if (r < 0) {
        /* To our callers "unavailable" means the bus. */
        err->kind = err->kind == ERROR_UNAVAILABLE ? ERROR_CAPACITY : err->kind;
        return r;
    }

    for (size_t i = 0; i < count; i++)
        if (strcmp(hosts[i]->name, placement.hosts[0]) == 0)
            placement_debit(hosts[i], &demand);
    out->gives_up_memory = gives_up_memory;
    return text_copy(out->host, sizeof(out->host), placement.hosts[0]);
}
