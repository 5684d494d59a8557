#include "services/api/core/secret.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/text.h"

#include <string.h>

int secret_ask(struct core *core, const char *method, const Bus__SecretRequest *request, Bus__Secret **out,
               struct error *err)
{
    struct subject subject;
    (void)text_format(subject.text, sizeof(subject.text), SUBJECT_BROKER ".%s", method);
    return bus_call(core->bus, subject.text, &request->base, &bus__secret__descriptor, out, deadline_in(CORE_CALL_MS),
                    err);
}

int secret_list(struct core *core, const Bus__SecretListRequest *request, Bus__Secrets **out, struct error *err)
{
    return bus_call(core->bus, SUBJECT_BROKER ".secret_list", &request->base, &bus__secrets__descriptor, out,
                    deadline_in(CORE_CALL_MS), err);
}

static int resolve_secret(struct core *core, struct tenant_id tenant, Bus__Grant *grant, struct grant_names *names,
                          struct error *err)
{
    Bus__SecretRequest request = BUS__SECRET_REQUEST__INIT;
    request.tenant = tenant.text;
    request.reference = grant->secret;
    CLEANUP(message_freep) Bus__Secret *secret = NULL;
    int r = secret_ask(core, "secret_get", &request, &secret, err);
    if (r < 0)
        return r;
    if (text_copy(names->secret, sizeof(names->secret), secret->name) < 0 ||
        text_copy(names->secret_id, sizeof(names->secret_id), secret->id) < 0)
        return error_set(err, -EBADMSG, "the broker gave a secret with too long a name");
    grant->secret = names->secret;
    grant->secret_id = names->secret_id;
    return 0;
}

/* The ID follows from the grant's terms, so that setting a policy again does not reset the count against its rate. */
static int name_grant(Bus__Grant *grant, struct grant_names *names, size_t index, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData terms = { 0 };
    if (message_pack(&grant->base, &terms) < 0)
        return error_no_memory(err);
    char *id = names[index].id;
    (void)text_format(id, sizeof(names->id), "%.32s", digest_of(terms.data, terms.len).hex);

    size_t twins = 0;
    for (size_t i = 0; i < index; i++)
        twins += text_after(names[i].id, id) != NULL;
    (void)text_format(id + strlen(id), sizeof(names->id) - strlen(id), "-%zu", twins);
    grant->id = id;
    return 0;
}

int grants_bind(struct core *core, struct tenant_id tenant, Bus__Policy *policy, struct grant_names *names,
                struct error *err)
{
    for (size_t i = 0; i < policy->n_grants; i++) {
        Bus__Grant *grant = policy->grants[i];
        int r = grant->secret[0] ? resolve_secret(core, tenant, grant, &names[i], err) : 0;
        if (r == 0)
            r = name_grant(grant, names, i, err);
        if (r < 0)
            return r;
        if (grant->expires_at_ms)
            grant->expires_at_ms += clock_unix_ms();
    }
    return 0;
}

static bool needs_voucher(const Bus__Grant *grant)
{
    return grant->secret_id[0] && !grant->voucher[0];
}

int grants_vouch(struct core *core, struct tenant_id tenant, struct sandbox_id sandbox,
                 const Bus__NetworkPolicy *network, Bus__NetworkPolicy **out, struct error *err)
{
    const Bus__Policy *policy = network ? network->policy : NULL;
    bool is_needed = false;
    for (size_t i = 0; policy && i < policy->n_grants; i++)
        is_needed |= needs_voucher(policy->grants[i]);
    if (!is_needed)
        return 0;

    Bus__GrantsRequest request = BUS__GRANTS_REQUEST__INIT;
    request.tenant = tenant.text;
    request.sandbox_id = sandbox.text;
    request.grants = policy->grants;
    request.n_grants = policy->n_grants;
    CLEANUP(message_freep) Bus__Vouchers *reply = NULL;
    int r = bus_call(core->bus, SUBJECT_BROKER ".vouch", &request.base, &bus__vouchers__descriptor, &reply,
                     deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;
    CLEANUP(message_freep) Bus__NetworkPolicy *copy = message_copy(&network->base);
    if (!copy)
        return error_no_memory(err);
    for (size_t i = 0; i < policy->n_grants && i < reply->n_vouchers; i++)
        if (needs_voucher(policy->grants[i]))
            copy->policy->grants[i]->voucher = TAKE(reply->vouchers[i]);
    *out = TAKE(copy);
    return 0;
}
