#include "services/vmm-worker/network/policy.h"

#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/random.h"
#include "lib/text.h"

#include <string.h>

#define PLACEHOLDER_PREFIX "berth-placeholder-"
#define PLACEHOLDER_RANDOM_BYTES 16

/* Of the first `count` grants. NULL if none has that variable. */
static const char *find_placeholder(const Bus__Policy *policy, size_t count, const char *variable)
{
    for (size_t i = 0; i < count; i++)
        if (variable[0] && strcmp(policy->grants[i]->env, variable) == 0)
            return policy->grants[i]->placeholder;
    return NULL;
}

/* For a field of an unpacked message. It takes `text`, which is from malloc or NULL. */
static int replace_text(const char **field, char *text)
{
    if (!text)
        return -ENOMEM;
    if (*field != protobuf_c_empty_string)
        free((char *)*field);
    *field = text;
    return 0;
}

static int fill_placeholders(Bus__Policy *policy, const Bus__Policy *before)
{
    for (size_t i = 0; i < policy->n_grants; i++) {
        Bus__Grant *grant = policy->grants[i];
        /* A grant that is set again keeps its end, or any edit of the policy would revive it. */
        for (size_t j = 0; before && j < before->n_grants; j++)
            if (strcmp(before->grants[j]->id, grant->id) == 0)
                grant->expires_at_ms = before->grants[j]->expires_at_ms;
        uint8_t bytes[PLACEHOLDER_RANDOM_BYTES];
        char fresh[sizeof(PLACEHOLDER_PREFIX) + 2 * sizeof(bytes)] = PLACEHOLDER_PREFIX;
        random_fill(bytes, sizeof(bytes));
        text_hex(bytes, sizeof(bytes), fresh + strlen(PLACEHOLDER_PREFIX));

        const char *placeholder = grant->env[0] ? find_placeholder(policy, i, grant->env) : "";
        if (!placeholder && before)
            placeholder = find_placeholder(before, before->n_grants, grant->env);
        if (replace_text(&grant->placeholder, strdup(placeholder ? placeholder : fresh)) < 0)
            return -ENOMEM;
    }
    return 0;
}

Bus__StoredNetwork *network_succeed(const Bus__StoredNetwork *stored, const Bus__NetworkPolicy *wanted)
{
    Bus__Policy closed = BUS__POLICY__INIT;
    Bus__NetworkPolicy network = wanted ? *wanted : (Bus__NetworkPolicy)BUS__NETWORK_POLICY__INIT;
    if (!network.policy)
        network.policy = &closed;
    network.revision = stored ? stored->network->revision + 1 : 1;
    Bus__StoredNetwork draft = stored ? *stored : (Bus__StoredNetwork)BUS__STORED_NETWORK__INIT;
    draft.network = &network;
    draft.had_grants = draft.had_grants || network.policy->n_grants > 0;

    CLEANUP(message_freep) Bus__StoredNetwork *next = message_copy(&draft.base);
    if (!next || fill_placeholders(next->network->policy, stored ? stored->network->policy : NULL) < 0)
        return NULL;
    return TAKE(next);
}

Bus__StoredEnvironment *network_environment(const Bus__StoredNetwork *stored, const Bus__StoredEnvironment *own)
{
    const Bus__Policy *policy = stored->network->policy;
    CLEANUP(freep) Guest__Variable *added = calloc(policy->n_grants + 1, sizeof(*added));
    CLEANUP(freep) Guest__Variable **all = calloc(own->n_variables + policy->n_grants + 1, sizeof(Guest__Variable *));
    if (!added || !all)
        return NULL;

    Bus__StoredEnvironment merged = BUS__STORED_ENVIRONMENT__INIT;
    merged.variables = all;
    for (size_t i = 0; i < own->n_variables; i++)
        if (!find_placeholder(policy, policy->n_grants, own->variables[i]->name))
            all[merged.n_variables++] = own->variables[i];
    for (size_t i = 0; i < policy->n_grants; i++) {
        const Bus__Grant *grant = policy->grants[i];
        if (!grant->env[0] || find_placeholder(policy, i, grant->env))
            continue;
        guest__variable__init(&added[i]);
        added[i].name = grant->env;
        added[i].value = grant->placeholder;
        all[merged.n_variables++] = &added[i];
    }
    return message_copy(&merged.base);
}
