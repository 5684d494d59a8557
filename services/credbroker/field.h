/* The refusal of one field of a tenant's request, which the API passes on with its name. */
#pragma once

#include "lib/error.h"

static inline int field_reject(struct error *err, const char *field, const char *problem)
{
    int r = error_refuse(err, ERROR_INVALID, "%s %s", field, problem);
    error_add_detail(err, "field", field);
    return r;
}
