/* A tenant's account, as every service reads it. */
#pragma once

#include "lib/bucket.h"
#include "proto/tenant.pb-c.h"

#define HOUR_MS UINT64_C(3600000)

/* The members of Amounts, by index. Each has its name in the API. */
#define AMOUNT_COUNT 4
extern const char *const amount_names[AMOUNT_COUNT];

/* `amounts` may be NULL, for zeros. */
uint64_t amount_get(const Bus__Amounts *amounts, size_t index);
void amount_set(Bus__Amounts *amounts, size_t index, uint64_t value);
bool amounts_are_zero(const Bus__Amounts *amounts);

/* From the leader, for message_free(). A tenant that the bucket lacks is active, and has no limits. */
int account_read(struct bus *bus, const char *tenant, Bus__Account **out, struct error *err);

/* ERROR_FORBIDDEN, with reason=tenant_suspended, unless it is active. */
int account_check_active(Bus__Account__State state, struct error *err);

/* The key of the usage bucket. */
struct subject usage_key_of(const char *tenant, uint64_t hour);
