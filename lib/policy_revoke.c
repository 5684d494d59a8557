#include "lib/policy.h"

#include "lib/message.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static void remove_matching(json_t *array, const char *member, const Bus__Grant *grant)
{
    for (size_t i = json_array_size(array); i-- > 0;) {
        const char *reference = json_string_value(json_object_get(json_array_get(array, i), member));
        if (reference && (strcmp(reference, grant->secret) == 0 || strcasecmp(reference, grant->secret_id) == 0))
            json_array_remove(array, i);
    }
}

static void remove_from_document(json_t *document, const Bus__Grant *grant)
{
    remove_matching(json_object_get(document, "credentials"), "secret", grant);
    json_t *rules = json_object_get(document, "network_credential_rules");
    for (size_t i = json_array_size(rules); i-- > 0;) {
        json_t *bindings = json_object_get(json_array_get(rules, i), "credential_header_bindings");
        remove_matching(bindings, "credential_reference_id", grant);
        if (json_array_size(bindings) == 0)
            json_array_remove(rules, i);
    }
}

int policy_revoke(Bus__NetworkPolicy *network, const char *secret, struct error *err)
{
    Bus__Policy *policy = network->policy;
    json_auto_t *document = json_loads(network->document, 0, NULL);
    size_t count = policy->n_grants;
    policy->n_grants = 0;
    for (size_t i = 0; i < count; i++) {
        Bus__Grant *grant = policy->grants[i];
        if (strcmp(grant->secret, secret) == 0 || strcasecmp(grant->secret_id, secret) == 0) {
            remove_from_document(document, grant);
            message_free(grant);
        } else {
            policy->grants[policy->n_grants++] = grant;
        }
    }
    if (policy->n_grants == count || !document)
        return 0;

    char *text = json_dumps(document, JSON_COMPACT);
    if (!text)
        return error_no_memory(err);
    free((char *)network->document);
    network->document = text;
    return 0;
}
