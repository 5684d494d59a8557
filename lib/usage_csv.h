/* Usage as CSV, for the API and for `berth usage`, which may join several tenants' rows. */
#pragma once

#include "lib/buffer.h"

#include <jansson.h>

/* Appends a heading, and a line for each row of `GET /v1/usage`. Returns 0 or -ENOMEM. */
int usage_csv_append(struct buffer *out, const json_t *rows);
