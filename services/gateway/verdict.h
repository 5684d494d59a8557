/* What a policy says to a look-up, a connection or a request. A proxy asks before it acts; control, which does not
 * trust the proxy, asks again before it resolves or dials. */
#pragma once

#include "proto/policy.pb-c.h"

#include <netinet/in.h>
#include <stdbool.h>

enum query_kind {
    QUERY_CONNECTION, /* Might any request on it be allowed? */
    QUERY_OPAQUE,     /* Is all allowed that it could carry unseen? */
    QUERY_REQUEST,
};

struct query {
    enum query_kind kind;
    const char *name; /* Empty for none. */
    in_addr_t address;
    uint16_t port;
    const char *method; /* These two are a request's. */
    const char *path;
};

struct verdict {
    bool allows;
    const Bus__Rule *rule; /* NULL for the default. */
};

struct verdict policy_judge(const Bus__Policy *policy, const struct query *query);

/* Allowed if some connection to the name could be. */
struct verdict policy_judge_lookup(const Bus__Policy *policy, const char *name);

/* "denied by the rule deny[0]" or "allowed by the default action", then the remark if there is one. */
struct verdict_text {
    char text[384];
};
struct verdict_text verdict_explain(struct verdict verdict, const char *remark);

bool verdict_names_host(struct verdict verdict);
bool policy_has_grant_for(const Bus__Policy *policy, const char *name);
bool policy_may_intercept(const Bus__Policy *policy, const struct query *query);
