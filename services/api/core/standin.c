#include "services/api/core/standin.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/text.h"
#include "services/api/core/fleet.h"

#include <string.h>

bool host_is_gone(struct core *core, const char *name)
{
    struct error err = { 0 };
    CLEANUP(message_freep) Bus__Host *host = NULL;
    return fleet_find(core, name, false, &host, &err) < 0 ? err.kind == ERROR_NOT_FOUND : host->is_lost;
}

struct choice {
    const char *topic;
    const char *refused;
    char name[NAME_SIZE];
    struct digest rank;
};

/* The highest digest wins, so a host that joins or leaves changes few choices. */
static int consider(void *context, const void *record)
{
    struct choice *choice = context;
    const Bus__Host *host = record;
    if (host->is_lost || !name_is_valid(host->name) || strcmp(host->name, choice->refused) == 0)
        return 1;
    char pair[ID_SIZE + NAME_SIZE];
    (void)text_format(pair, sizeof(pair), "%s %s", choice->topic, host->name);
    struct digest rank = digest_of(pair, strlen(pair));
    if (strcmp(rank.hex, choice->rank.hex) > 0) {
        choice->rank = rank;
        (void)text_copy(choice->name, sizeof(choice->name), host->name);
    }
    return 1;
}

bool standin_choose(struct core *core, const char *topic, char host[NAME_SIZE])
{
    struct choice choice = { topic, host };
    if (fleet_visit(core, consider, &choice, &(struct error){ 0 }) < 0 || !choice.name[0])
        return false;
    (void)text_copy(host, NAME_SIZE, choice.name);
    return true;
}
