/* Errors as the native API shows them. */
#pragma once

#include "services/api/http/status.h"

#include <jansson.h>

/* The control plane's `code` for it. */
const char *failure_code(const struct error *err);

/* {code, message, request_id, retryable, details} */
json_t *failure_to_control_json(const struct error *err, const char *request_id);

/* {code, message, retryable, details?}: the inside of a data-plane error, and the fields of an `error` event. */
json_t *failure_to_data_json(const struct error *err);
