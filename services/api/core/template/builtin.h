/* The templates whose recipes lie in deploy/templates. Each is built for a tenant, and a size, when first used. */
#pragma once

#include "services/api/core/template/template.h"

bool builtin_exists(const char *name);

/* The ready build that a tag names, as for template_pick(), for message_free(). For a built-in template it is the one
 * of that size, which may be NULL; if it has to be built, this waits until the client hangs up. A tenant's own template
 * of the same name comes first. */
int builtin_or_own_build(const struct template_ref *template, const char *tag, const Bus__Resources *size,
                         int client_fd, Bus__Build **out, struct error *err);
