/* The query parameters of these routes. What comes out points into the request. */
#pragma once

#include "services/api/native/request.h"

/* An ID, a name or a label. `fallback` is NULL for one that is required. */
int query_snapshot(const struct request *request, const char *name, const char *fallback, const char **out,
                   struct error *err);

/* ?path=. Unlike that of the other file routes it may have control characters, as the paths in a diff do. */
int query_path(const struct request *request, const char *fallback, const char **out, struct error *err);
