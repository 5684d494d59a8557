/* The tokens that open one sandbox with no API key. They follow from its record, so they last as long as it does and
 * any API can give them again. */
#pragma once

#include "lib/digest.h"
#include "proto/records.pb-c.h"

#include <stdbool.h>

enum access_purpose {
    ACCESS_DAEMON,  /* Commands and files. */
    ACCESS_TRAFFIC, /* Its ports. */
};

struct access_token {
    char text[2 * DIGEST_BYTES + 1];
};

/* Empty if the record has no key. */
struct access_token access_token_of(const Bus__Sandbox *sandbox, enum access_purpose purpose);

/* In constant time. `given` may be NULL, and nothing matches an empty text. */
bool access_text_matches(const char *given, const char *expected);
