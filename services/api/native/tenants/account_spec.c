#include "services/api/native/tenants/account_spec.h"

#include "lib/egress/reach.h"
#include "lib/id.h"
#include "lib/text.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/spec/terms.h"

#include <string.h>

#define LIMIT_MAX (UINT64_C(1) << 40)
#define RATE_NAME "requests_per_minute"

static int limit_parse(json_t *quota, const char *name, struct account_spec *spec, uint64_t *out, struct error *err)
{
    char path[64];
    (void)text_format(path, sizeof(path), "quota.%s", name);
    if (json_is_null(quota) || json_object_get(quota, name))
        spec->fields[spec->request.n_fields++] = name;
    return field_number(quota, path, 1, LIMIT_MAX, out, err);
}

static int quota_parse(json_t *quota, struct account_spec *spec, struct error *err)
{
    const char *keys[AMOUNT_COUNT + 2] = { [AMOUNT_COUNT] = RATE_NAME };
    memcpy(keys, amount_names, sizeof(amount_names));
    int r = json_is_null(quota) ? 0 : terms_check_keys(quota, "quota", keys, err);
    for (size_t i = 0; r == 0 && i < AMOUNT_COUNT; i++) {
        uint64_t limit = 0;
        r = limit_parse(quota, amount_names[i], spec, &limit, err);
        amount_set(&spec->quota, i, limit);
    }
    return r < 0 ? r : limit_parse(quota, RATE_NAME, spec, &spec->account.requests_per_minute, err);
}

static int ranges_spec_parse(json_t *body, struct account_spec *spec, struct error *err)
{
    json_t *list = NULL;
    int r = field_array(body, "allow_private", RANGES_MAX, &list, err);
    for (size_t i = 0; r == 0 && i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        struct cidr range;
        if (!text || strpbrk(text, ", \t") || cidr_parse(text, &range) < 0 || range.size != sizeof(in_addr_t))
            return field_refuse(err, "allow_private", "must hold IPv4 ranges such as 10.20.0.0/16");
        r = buffer_printf(&spec->ranges, "%s%s", i > 0 ? "," : "", text) < 0 ? error_no_memory(err) : 0;
    }
    spec->account.allow_private = spec->ranges.size ? (const char *)spec->ranges.data : "";
    spec->fields[spec->request.n_fields++] = "allow_private";
    return r;
}

int account_spec_parse(json_t *body, struct account_spec *spec, struct error *err)
{
    static const char *const keys[] = { "name", "quota", "allow_private", NULL };
    *spec = (struct account_spec){ BUS__ACCOUNT_REQUEST__INIT, BUS__ACCOUNT__INIT, BUS__AMOUNTS__INIT };
    spec->request.account = &spec->account;
    spec->request.fields = spec->fields;
    spec->account.quota = &spec->quota;
    json_t *quota = json_object_get(body, "quota");
    int r = terms_check_keys(body, "tenant", keys, err);
    if (r == 0)
        r = field_text(body, "name", NAME_SIZE - 1, &spec->request.reference, err);
    if (r == 0 && json_object_get(body, "name") && !name_is_valid(spec->request.reference))
        r = field_refuse(err, "name", "must be letters, digits, - and _");
    if (r == 0 && quota)
        r = quota_parse(quota, spec, err);
    return r == 0 && json_object_get(body, "allow_private") ? ranges_spec_parse(body, spec, err) : r;
}

void account_spec_clear(struct account_spec *spec)
{
    buffer_clear(&spec->ranges);
}

static json_t *number_to_json(uint64_t number, bool is_zero_null)
{
    return number == 0 && is_zero_null ? json_null() : value_u64(number);
}

json_t *amounts_to_json(const Bus__Amounts *amounts, bool is_zero_null)
{
    struct member members[AMOUNT_COUNT];
    for (size_t i = 0; i < AMOUNT_COUNT; i++)
        members[i] = (struct member){ amount_names[i], number_to_json(amount_get(amounts, i), is_zero_null) };
    return value_object(members, AMOUNT_COUNT);
}

static json_t *ranges_to_json(const char *text)
{
    json_auto_t *list = json_array();
    for (size_t size; (size = strcspn(text, ",")) > 0; text += size + (text[size] == ','))
        if (json_array_append_new(list, value_bytes(text, size)) < 0)
            return NULL;
    return TAKE(list);
}

json_t *account_to_json(const Bus__Account *account)
{
    static const char *const states[] = { "active", "suspended", "erasing", "erased" };
    json_auto_t *quota = amounts_to_json(account->quota, true);
    if (json_object_set_new(quota, RATE_NAME, number_to_json(account->requests_per_minute, true)) < 0)
        return NULL;
    const struct member members[] = {
        { "id", value_text(account->id) },
        { "name", value_text(account->name) },
        { "state", json_string((size_t)account->state < ARRAY_SIZE(states) ? states[account->state] : "suspended") },
        { "quota", TAKE(quota) },
        { "allow_private", ranges_to_json(account->allow_private) },
        { "created_at", value_time((int64_t)account->created_at_ms) },
    };
    return value_object(members, ARRAY_SIZE(members));
}
