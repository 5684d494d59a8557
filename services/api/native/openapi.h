/* Serves proto/openapi.yaml as JSON, which mk/openapi.mk builds in. */
#pragma once

#include "services/api/native/request.h"

/* Describes every route. */
extern const char openapi_full_json[];

int handle_openapi_full(struct request *request, struct error *err);

/* The 14 stable operations, in the form that client generators are given. */
int handle_openapi_stable(struct request *request, struct error *err);
