/* The JSON that asks for a build, but for its size and its network policy. */
#pragma once

#include "services/api/core/template/build.h"

#include <jansson.h>

/* Declare as `CLEANUP(build_spec_clear) struct build_spec spec = { 0 };`. Its texts point into the JSON. */
struct build_spec {
    Bus__Recipe *recipe;
    struct build_login login;
    size_t tag_count;
    const char *tags[TEMPLATE_TAGS_MAX];
};

int build_spec_parse(const json_t *body, struct build_spec *out, struct error *err);
void build_spec_clear(struct build_spec *spec);

/* An array of strings. It adds those that are not there yet. */
int build_spec_tags(const json_t *body, const char *name, const char *tags[TEMPLATE_TAGS_MAX], size_t *count,
                    struct error *err);
