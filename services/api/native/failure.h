/* Errors as the native API shows them. */
#pragma once

#include "lib/error.h"

#include <jansson.h>
#include <stdbool.h>

/* An error's status follows from its kind. This gives it another, such as 405 or 416, and returns `code`. */
int failure_set_status(struct error *err, int code, unsigned status);
unsigned failure_status(const struct error *err);

/* The seconds for Retry-After, or 0 if the error is not retryable. */
unsigned failure_retry_seconds(const struct error *err);

/* The control plane's `code` for it. */
const char *failure_code(const struct error *err);

/* Whether its detail `reason` is this one. */
bool failure_has_reason(const struct error *err, const char *reason);

/* {code, message, request_id, retryable, details} */
json_t *failure_to_control_json(const struct error *err, const char *request_id);

/* {code, message, retryable, details?}: the inside of a data-plane error, and the fields of an `error` event. */
json_t *failure_to_data_json(const struct error *err);
