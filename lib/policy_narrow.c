#include "lib/policy.h"

#include "lib/grant.h"
#include "lib/host_name.h"
#include "lib/url_path.h"

#include <string.h>
#include <sys/param.h>

/* What a rule or a grant applies to. An empty member stands for all, and so does having neither host nor address. */
struct scope {
    const char *host;
    ProtobufCBinaryData address;
    uint32_t prefix_length;
    const uint32_t *ports;
    size_t port_count;
    const char *const *methods;
    size_t method_count;
    const char *path_prefix;
};

static const struct scope everything = { .host = "", .path_prefix = "" };

static struct scope scope_of_rule(const Bus__Rule *rule)
{
    return (struct scope){ rule->host,    rule->address, rule->prefix_length, rule->ports,
                           rule->n_ports, rule->methods, rule->n_methods,     rule->path_prefix };
}

static struct scope scope_of_grant(const Bus__Grant *grant)
{
    return (struct scope){
        .host = grant->host,
        .ports = &grant->port,
        .port_count = grant->port != 0,
        .methods = grant->methods,
        .method_count = grant->n_methods,
        .path_prefix = grant->path_prefix,
    };
}

static size_t count_shared_ports(struct scope of, struct scope among)
{
    size_t count = 0;
    for (size_t i = 0; i < of.port_count; i++) {
        bool is_shared = false;
        for (size_t j = 0; j < among.port_count; j++)
            is_shared |= of.ports[i] == among.ports[j];
        count += is_shared;
    }
    return count;
}

static size_t count_shared_methods(struct scope of, struct scope among)
{
    size_t count = 0;
    for (size_t i = 0; i < of.method_count; i++) {
        bool is_shared = false;
        for (size_t j = 0; j < among.method_count; j++)
            is_shared |= strcmp(of.methods[i], among.methods[j]) == 0;
        count += is_shared;
    }
    return count;
}

static bool ranges_meet(struct scope a, struct scope b)
{
    if (a.address.len != b.address.len)
        return false;
    size_t bits = MIN(MIN(a.prefix_length, b.prefix_length), 8 * a.address.len);
    for (size_t bit = 0; bit < bits; bit++)
        if ((a.address.data[bit / 8] ^ b.address.data[bit / 8]) & (0x80 >> (bit % 8)))
            return false;
    return true;
}

/* A wildcard matches the text of any pattern that it covers. No range covers a name, which may resolve to anything. */
static bool target_covers(struct scope outer, struct scope inner)
{
    if (*outer.host)
        return host_name_matches(outer.host, inner.host);
    return !*inner.host && outer.prefix_length <= inner.prefix_length && ranges_meet(outer, inner);
}

static bool scope_covers(struct scope outer, struct scope inner)
{
    return target_covers(outer, inner) &&
           (!outer.port_count || (inner.port_count && count_shared_ports(inner, outer) == inner.port_count)) &&
           (!outer.method_count || (inner.method_count && count_shared_methods(inner, outer) == inner.method_count)) &&
           (!*outer.path_prefix || url_path_is_plainly_under(inner.path_prefix, outer.path_prefix));
}

static bool targets_may_meet(struct scope a, struct scope b)
{
    if (*a.host && *b.host)
        return host_name_matches(a.host, b.host) || host_name_matches(b.host, a.host);
    return !a.address.len || !b.address.len || ranges_meet(a, b);
}

static bool scopes_may_meet(struct scope a, struct scope b)
{
    return targets_may_meet(a, b) && (!a.port_count || !b.port_count || count_shared_ports(a, b) > 0) &&
           (!a.method_count || !b.method_count || count_shared_methods(a, b) > 0) &&
           (!*a.path_prefix || !*b.path_prefix || url_path_may_be_under(a.path_prefix, b.path_prefix) ||
            url_path_may_be_under(b.path_prefix, a.path_prefix));
}

static bool some_denial_covers(Bus__Rule *const *rules, size_t count, const Bus__Rule *inner)
{
    for (size_t i = 0; i < count; i++)
        if (!rules[i]->allows && scope_covers(scope_of_rule(rules[i]), scope_of_rule(inner)))
            return true;
    return false;
}

/* Of the rule at `index`, or of the default, which stands after the last rule. */
static int check_allowance(const Bus__Policy *wanted, size_t index, const Bus__Policy *held, struct error *err)
{
    bool is_default = index == wanted->n_rules;
    struct scope scope = is_default ? everything : scope_of_rule(wanted->rules[index]);
    const char *label = is_default ? "the default action" : wanted->rules[index]->label;
    for (size_t i = 0; i < held->n_rules; i++) {
        const Bus__Rule *rule = held->rules[i];
        if (rule->allows && scope_covers(scope_of_rule(rule), scope))
            return 0;
        if (!rule->allows && scopes_may_meet(scope_of_rule(rule), scope) &&
            !some_denial_covers(wanted->rules, index, rule))
            return error_refuse(err, ERROR_FORBIDDEN, "%s may allow what the inherited rule %s denies", label,
                                rule->label);
    }
    return held->default_allows ? 0 : error_refuse(err, ERROR_FORBIDDEN, "%s allows more than was inherited", label);
}

/* What is not intercepted can name one host to the proxy and another to the server. */
static int check_interception(const Bus__Policy *wanted, const Bus__Policy *held, struct error *err)
{
    if (held->never_intercepts)
        return 0;
    if (wanted->never_intercepts)
        return error_refuse(err, ERROR_FORBIDDEN, "TLS interception cannot be turned off");
    for (size_t i = 0; i < wanted->n_exemptions; i++)
        if (!some_denial_covers(held->exemptions, held->n_exemptions, wanted->exemptions[i]))
            return error_refuse(err, ERROR_FORBIDDEN, "%s exempts more than was inherited",
                                wanted->exemptions[i]->label);
    return 0;
}

/* The amounts of a rate and a lifetime need no comparing: the broker holds each request to every ancestor's too. */
static bool grant_narrows(const Bus__Grant *wanted, const Bus__Grant *held)
{
    return grant_is_placed_like(wanted, held) && scope_covers(scope_of_grant(held), scope_of_grant(wanted)) &&
           (held->allows_plaintext || !wanted->allows_plaintext) && (!held->rate_requests || wanted->rate_requests) &&
           (!held->expires_at_ms || wanted->expires_at_ms);
}

static int check_grant(const Bus__Grant *wanted, const Bus__Policy *held, struct error *err)
{
    for (size_t i = 0; i < held->n_grants; i++)
        if (grant_narrows(wanted, held->grants[i]))
            return 0;
    return error_refuse(err, ERROR_FORBIDDEN, "the grant of '%s' for %s lies within none that was inherited",
                        wanted->secret, wanted->host);
}

int policy_check_narrows(const Bus__Policy *wanted, const Bus__Policy *held, struct error *err)
{
    int r = check_interception(wanted, held, err);
    for (size_t i = 0; r == 0 && i <= wanted->n_rules; i++)
        if (i < wanted->n_rules ? wanted->rules[i]->allows : wanted->default_allows)
            r = check_allowance(wanted, i, held, err);
    for (size_t i = 0; r == 0 && i < wanted->n_grants; i++)
        r = check_grant(wanted->grants[i], held, err);
    return r < 0 ? error_wrap(err, r, "a fork may only narrow its network policy") : 0;
}
