/* NAME or NAME:TAG, in parts that are safe in a URL. */
#pragma once

#include "lib/error.h"

struct template_name {
    char name[256];
    char tag[129]; /* Empty for none. */
};

int template_name_parse(const char *text, struct template_name *out, struct error *err);
