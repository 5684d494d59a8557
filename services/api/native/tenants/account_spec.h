/* A tenant's terms, from JSON and to it. */
#pragma once

#include "lib/account.h"
#include "lib/buffer.h"

#include <jansson.h>

/* The request points into the rest. Declare it as `CLEANUP(account_spec_clear) struct account_spec spec = { 0 };`. */
struct account_spec {
    Bus__AccountRequest request;
    Bus__Account account;
    Bus__Amounts quota;
    const char *fields[AMOUNT_COUNT + 2];
    struct buffer ranges;
};

/* What the body does not mention is not among the request's fields. A null takes a limit away. */
int account_spec_parse(json_t *body, struct account_spec *spec, struct error *err);
void account_spec_clear(struct account_spec *spec);

json_t *account_to_json(const Bus__Account *account);
json_t *amounts_to_json(const Bus__Amounts *amounts, bool is_zero_null);
