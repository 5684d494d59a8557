/* proto/openapi.yaml as JSON text, built in by mk/openapi.mk. */
#pragma once

/* Every route. */
extern const char openapi_full_json[];

/* The 14 stable operations, in the form that client generators are given. */
extern const char openapi_stable_json[];
