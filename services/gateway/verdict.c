#include "services/gateway/verdict.h"

#include "lib/cidr.h"
#include "lib/host_name.h"
#include "lib/text.h"
#include "lib/url_path.h"

#include <string.h>

static bool rule_has_terms(const Bus__Rule *rule)
{
    return rule->n_methods > 0 || *rule->path_prefix;
}

static bool target_matches(const Bus__Rule *rule, const struct query *query)
{
    bool has_port = rule->n_ports == 0;
    for (size_t i = 0; i < rule->n_ports; i++)
        has_port |= rule->ports[i] == query->port;
    if (!has_port)
        return false;
    if (*rule->host)
        return host_name_matches(rule->host, query->name);
    if (rule->address.len != sizeof(in_addr_t))
        return false;
    struct cidr range = { .size = sizeof(in_addr_t), .prefix_length = rule->prefix_length };
    memcpy(range.address, rule->address.data, range.size);
    return cidr_contains(&range, query->address);
}

/* Where a request is unclear or unseen, a denial matches it and an allowance does not. */
static bool terms_match(const Bus__Rule *rule, const struct query *query)
{
    if (!rule_has_terms(rule))
        return true;
    if (query->kind != QUERY_REQUEST)
        return rule->allows == (query->kind == QUERY_CONNECTION);

    bool has_method = rule->n_methods == 0;
    for (size_t i = 0; i < rule->n_methods; i++)
        has_method |= strcmp(rule->methods[i], query->method) == 0;
    if (!has_method || !*rule->path_prefix)
        return has_method;
    return (rule->allows ? url_path_stays_under : url_path_may_be_under)(query->path, rule->path_prefix);
}

struct verdict policy_judge(const Bus__Policy *policy, const struct query *query)
{
    for (size_t i = 0; i < policy->n_rules; i++)
        if (target_matches(policy->rules[i], query) && terms_match(policy->rules[i], query))
            return (struct verdict){ policy->rules[i]->allows, policy->rules[i] };
    return (struct verdict){ policy->default_allows, NULL };
}

struct verdict policy_judge_lookup(const Bus__Policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->n_rules; i++) {
        const Bus__Rule *rule = policy->rules[i];
        bool is_partial_denial = !rule->allows && (rule->n_ports > 0 || rule_has_terms(rule));
        if (host_name_matches(rule->host, name) && !is_partial_denial)
            return (struct verdict){ rule->allows, rule };
    }
    return (struct verdict){ policy->default_allows, NULL };
}

struct verdict_text verdict_explain(struct verdict verdict, const char *remark)
{
    struct verdict_text out;
    text_format(out.text, sizeof(out.text), "%s by the %s%s%s%s", verdict.allows ? "allowed" : "denied",
                verdict.rule ? "rule " : "default action", verdict.rule ? verdict.rule->label : "", remark ? "; " : "",
                remark ? remark : "");
    return out;
}

bool verdict_names_host(struct verdict verdict)
{
    return verdict.rule && *verdict.rule->host;
}

bool policy_has_grant_for(const Bus__Policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->n_grants; i++)
        if (host_name_matches(policy->grants[i]->host, name))
            return true;
    return false;
}

bool policy_may_intercept(const Bus__Policy *policy, const struct query *query)
{
    for (size_t i = 0; i < policy->n_exemptions; i++)
        if (target_matches(policy->exemptions[i], query))
            return false;
    return !policy->never_intercepts && *query->name;
}
