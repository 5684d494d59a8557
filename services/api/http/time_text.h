/* Times, as clients write them. */
#pragma once

#include <stdint.h>

/* RFC 3339. Returns -EINVAL. */
int time_text_parse(const char *text, int64_t *out_ms);
