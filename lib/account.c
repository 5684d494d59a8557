#include "lib/account.h"

#include "lib/text.h"

#include <inttypes.h>

const char *const amount_names[AMOUNT_COUNT] = { "sandboxes", "vcpu", "memory_mib", "storage_mib" };

static uint64_t *amount_at(Bus__Amounts *amounts, size_t index)
{
    uint64_t *const members[AMOUNT_COUNT] = { &amounts->sandboxes, &amounts->vcpu, &amounts->memory_mib,
                                              &amounts->storage_mib };
    return members[index];
}

uint64_t amount_get(const Bus__Amounts *amounts, size_t index)
{
    return amounts ? *amount_at((Bus__Amounts *)amounts, index) : 0;
}

void amount_set(Bus__Amounts *amounts, size_t index, uint64_t value)
{
    *amount_at(amounts, index) = value;
}

bool amounts_are_zero(const Bus__Amounts *amounts)
{
    for (size_t i = 0; i < AMOUNT_COUNT; i++)
        if (amount_get(amounts, i) > 0)
            return false;
    return true;
}

int account_read(struct bus *bus, const char *tenant, Bus__Account **out, struct error *err)
{
    static const Bus__Account plain = BUS__ACCOUNT__INIT;
    int r = bucket_get(bus, BUCKET_TENANTS, tenant, &bus__account__descriptor, out, NULL, err);
    if (r != -ENOENT)
        return r;
    return (*out = message_copy(&plain.base)) ? 0 : error_no_memory(err);
}

int account_check_active(Bus__Account__State state, struct error *err)
{
    if (state == BUS__ACCOUNT__STATE__ACTIVE)
        return 0;
    int r = error_refuse(err, ERROR_FORBIDDEN, "the tenant is suspended: ask the operator");
    error_add_detail(err, "reason", "tenant_suspended");
    return r;
}

struct subject usage_key_of(const char *tenant, uint64_t hour)
{
    struct subject key;
    text_format(key.text, sizeof(key.text), "%s_%" PRIu64, tenant, hour);
    return key;
}
