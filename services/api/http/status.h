/* What an error means in HTTP. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>

/* The detail that carries a status of the handler's choice. Clients never see it. */
#define FAILURE_STATUS_KEY "http_status"

/* An error's status follows from its kind. This gives it another, such as 405 or 416, and returns `code`. */
int failure_set_status(struct error *err, int code, unsigned status);
unsigned failure_status(const struct error *err);

/* The seconds for Retry-After, or 0 if the error is not retryable. */
unsigned failure_retry_seconds(const struct error *err);

/* Whether its detail `reason` is this one. */
bool failure_has_reason(const struct error *err, const char *reason);
