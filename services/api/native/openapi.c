#include "services/api/native/openapi.h"

const char openapi_full_json[] =
#include "openapi-full.inc"
    ;

const char openapi_stable_json[] =
#include "openapi-stable.inc"
    ;
