/* Puts a grant's secret into a request. No I/O. */
#pragma once

#include "proto/policy.pb-c.h"
#include "services/gateway/proxy/http.h"
#include "services/gateway/proxy/mask.h"

/* A body that is larger goes on as it is. */
#define FORM_MAX_BYTES ((size_t)256 * 1024)

/* Whether the request's body is of a type whose fields can be swapped. */
bool inject_reads_body(const struct message *request);

/* Whether the request has a place for the secret. `body` is NULL unless it is there whole. */
bool inject_applies(const Bus__Grant *grant, struct message *request, struct buffer *body);

/* Every form in which the secret is sent joins `sent`. -EINVAL if it cannot stand in a header. */
int inject_apply(const Bus__Grant *grant, const char *secret, struct message *request, struct buffer *body,
                 struct secrets *sent);
