/* A policy's grants, from Berth's `credentials` and from SPACE's `network_credential_rules`. */
#include "lib/cleanup.h"
#include "services/api/spec/command_spec.h"
#include "services/api/spec/policy_spec.h"
#include "services/api/spec/terms.h"

#include <string.h>
#include <strings.h>

#define SECRET_MARK "{secret}"
#define NAME_MAX_BYTES 128
#define FORMAT_MAX_BYTES 1024
#define HTTPS_PORT 443

static int add_grant(Bus__Policy *policy, const Bus__Grant *grant, const char *name, struct arena *arena,
                     struct error *err)
{
    if (policy->n_grants == POLICY_GRANTS_MAX)
        return field_refuse(err, name, "is one more than the %d grants that a policy may have", POLICY_GRANTS_MAX);
    Bus__Grant *kept = arena_alloc(arena, 1, sizeof(*kept));
    if (!kept)
        return error_no_memory(err);
    *kept = *grant;
    policy->grants[policy->n_grants++] = kept;
    return 0;
}

/* Text of 1 to NAME_MAX_BYTES. */
static int parse_name(const json_t *given, const char *name, const char **out, struct error *err)
{
    int r = field_text(given, name, NAME_MAX_BYTES, out, err);
    return r == 0 && field_get(given, name) && !(*out)[0] ? field_refuse(err, name, "is empty") : r;
}

static int require_name(const json_t *given, const char *name, const char **out, struct error *err)
{
    return field_require(given, name, err) < 0 ? -EINVAL : parse_name(given, name, out, err);
}

static int parse_header(const json_t *given, const char *name, const char **out, struct error *err)
{
    int r = parse_name(given, name, out, err);
    return r < 0 ? r : terms_check_header(*out, name, err);
}

static int parse_format(const json_t *given, const char *name, const char **out, struct error *err)
{
    int r = field_text(given, name, FORMAT_MAX_BYTES, out, err);
    if (r < 0 || !field_get(given, name))
        return r;
    for (const unsigned char *next = (const unsigned char *)*out; *next; next++)
        if (*next < ' ' || *next == 0x7f)
            return field_refuse(err, name, "has a control character");
    const char *mark = strstr(*out, SECRET_MARK);
    return mark && !strstr(mark + 1, SECRET_MARK) ? 0 : field_refuse(err, name, "must have " SECRET_MARK " once");
}

/* Where in a request the secret goes. */
static int parse_placement(const json_t *given, const char *name, Bus__Grant *grant, struct error *err)
{
    const struct field_path env = field_path_key(name, "env"), form_field = field_path_key(name, "form_field");
    if (parse_header(given, field_path_key(name, "header").text, &grant->header, err) < 0 ||
        parse_format(given, field_path_key(name, "format").text, &grant->format, err) < 0 ||
        parse_name(given, env.text, &grant->env, err) < 0 ||
        parse_name(given, form_field.text, &grant->form_field, err) < 0)
        return -EINVAL;
    if (grant->env[0] && !command_spec_is_variable(grant->env))
        return field_refuse(err, env.text, "must be a variable's name: [A-Za-z_][A-Za-z0-9_]*");
    if (grant->form_field[0] && (!grant->env[0] || grant->header[0]))
        return field_refuse(err, form_field.text, "needs env, and no header");
    if (grant->env[0])
        return 0;

    if (!grant->header[0])
        grant->header = "Authorization";
    if (!grant->format[0])
        grant->format = strcasecmp(grant->header, "Authorization") == 0 ? "Bearer " SECRET_MARK : SECRET_MARK;
    return 0;
}

static int parse_rate(const json_t *given, const char *name, Bus__Grant *grant, struct error *err)
{
    static const char *const keys[] = { "requests", "per", NULL };
    json_t *rate = field_get(given, name);
    const struct field_path requests = field_path_key(name, "requests"), per = field_path_key(name, "per");
    if (rate &&
        (terms_check_keys(rate, name, keys, err) < 0 || field_require(rate, requests.text, err) < 0 ||
         field_u32(rate, requests.text, 1, INT32_MAX, &grant->rate_requests, err) < 0 ||
         field_require(rate, per.text, err) < 0 || field_duration_ms(rate, per.text, &grant->rate_period_ms, err) < 0))
        return -EINVAL;
    return 0;
}

/* The host, under the key that the form has for it, and the port and path. */
static int parse_destination(const json_t *given, const char *name, const char *host_key, unsigned forms,
                             struct arena *arena, Bus__Grant *grant, struct error *err)
{
    const struct field_path host = field_path_key(name, host_key);
    if (field_require(given, host.text, err) < 0 || terms_host(given, host.text, forms, arena, &grant->host, err) < 0 ||
        field_u32(given, field_path_key(name, "port").text, 1, UINT16_MAX, &grant->port, err) < 0 ||
        terms_path_prefix(given, field_path_key(name, "path_prefix").text, &grant->path_prefix, err) < 0)
        return error_kind_code(err->kind);
    return 0;
}

static int parse_credential(json_t *given, const char *name, struct arena *arena, Bus__Policy *policy,
                            struct error *err)
{
    static const char *const keys[] = {
        "secret", "host",       "port",       "methods", "path_prefix",     "header", "format",
        "env",    "form_field", "rate_limit", "ttl",     "allow_plaintext", NULL,
    };
    Bus__Grant grant = BUS__GRANT__INIT;
    bool allows_plaintext = false;
    if (terms_check_keys(given, name, keys, err) < 0 ||
        require_name(given, field_path_key(name, "secret").text, &grant.secret, err) < 0 ||
        parse_destination(given, name, "host", HOST_EXACT | HOST_WILDCARD, arena, &grant, err) < 0 ||
        terms_methods(given, field_path_key(name, "methods").text, arena, &grant.n_methods, &grant.methods, err) < 0 ||
        parse_placement(given, name, &grant, err) < 0 ||
        parse_rate(given, field_path_key(name, "rate_limit").text, &grant, err) < 0 ||
        field_duration_ms(given, field_path_key(name, "ttl").text, &grant.expires_at_ms, err) < 0 ||
        field_flag(given, field_path_key(name, "allow_plaintext").text, &allows_plaintext, err) < 0)
        return error_kind_code(err->kind);
    grant.allows_plaintext = allows_plaintext;
    return add_grant(policy, &grant, name, arena, err);
}

static int parse_binding(json_t *given, const char *name, Bus__Grant *grant, struct error *err)
{
    static const char *const keys[] = { "header_name", "credential_reference_id", NULL };
    const struct field_path header = field_path_key(name, "header_name");
    if (terms_check_keys(given, name, keys, err) < 0 || field_require(given, header.text, err) < 0 ||
        parse_header(given, header.text, &grant->header, err) < 0 ||
        require_name(given, field_path_key(name, "credential_reference_id").text, &grant->secret, err) < 0)
        return -EINVAL;
    return 0;
}

/* Each of a rule's bindings is a grant, which sets the header to the secret as it is. */
static int parse_credential_rule(json_t *given, const char *name, struct arena *arena, Bus__Policy *policy,
                                 struct error *err)
{
    static const char *const keys[] = { "rule_id", "destination", "credential_header_bindings",
                                        "supported_http_methods", NULL };
    static const char *const destination_keys[] = { "exact_host", "port", "path_prefix", NULL };
    const struct field_path destination = field_path_key(name, "destination");
    const struct field_path methods = field_path_key(name, "supported_http_methods");
    const struct field_path bindings = field_path_key(name, "credential_header_bindings");
    Bus__Grant grant = BUS__GRANT__INIT;
    grant.port = HTTPS_PORT;
    grant.format = SECRET_MARK;

    const char *rule_id = "";
    json_t *place = field_get(given, destination.text), *list = NULL;
    if (terms_check_keys(given, name, keys, err) < 0 ||
        parse_name(given, field_path_key(name, "rule_id").text, &rule_id, err) < 0 ||
        terms_check_keys(place, destination.text, destination_keys, err) < 0 ||
        parse_destination(place, destination.text, "exact_host", HOST_EXACT, arena, &grant, err) < 0 ||
        field_require(given, methods.text, err) < 0 ||
        terms_methods(given, methods.text, arena, &grant.n_methods, &grant.methods, err) < 0 ||
        field_array(given, bindings.text, POLICY_GRANTS_MAX, &list, err) < 0)
        return error_kind_code(err->kind);
    if (json_array_size(list) == 0)
        return field_refuse(err, bindings.text, "must name a header");

    for (size_t i = 0; i < json_array_size(list); i++) {
        const struct field_path binding = field_path_index(bindings.text, i);
        if (parse_binding(json_array_get(list, i), binding.text, &grant, err) < 0 ||
            add_grant(policy, &grant, binding.text, arena, err) < 0)
            return error_kind_code(err->kind);
    }
    return 0;
}

int policy_spec_grants(const json_t *document, struct arena *arena, Bus__Policy *policy, struct error *err)
{
    static const struct {
        const char *name;
        int (*parse)(json_t *given, const char *name, struct arena *arena, Bus__Policy *policy, struct error *err);
    } forms[] = {
        { "credentials", parse_credential },
        { "network_credential_rules", parse_credential_rule },
    };
    policy->grants = arena_alloc(arena, POLICY_GRANTS_MAX, sizeof(Bus__Grant *));
    if (!policy->grants)
        return error_no_memory(err);

    for (size_t form = 0; form < ARRAY_SIZE(forms); form++) {
        json_t *list = NULL;
        int r = field_array(document, forms[form].name, POLICY_GRANTS_MAX, &list, err);
        for (size_t i = 0; r == 0 && i < json_array_size(list); i++)
            r = forms[form].parse(json_array_get(list, i), field_path_index(forms[form].name, i).text, arena, policy,
                                  err);
        if (r < 0)
            return r;
    }
    return 0;
}
