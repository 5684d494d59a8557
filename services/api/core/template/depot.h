/* Calls to the depot that keeps a tenant's templates. */
#pragma once

#include "lib/recipe.h"
#include "services/api/core/core.h"

#define TEMPLATE_NAME_SIZE 256

/* One of a tenant's templates, which need not exist. A plain value. */
struct template_ref {
    struct core *core;
    struct tenant_id tenant;
    char name[TEMPLATE_NAME_SIZE];
};

int template_ref_init(struct template_ref *ref, struct core *core, struct tenant_id tenant, const char *name,
                      struct error *err);

/* It points into the reference. */
Bus__TemplateRef template_ref_message(const struct template_ref *ref);

/* It asks the host that keeps the tenant's templates. If that is gone or silent, another takes them over. */
int depot_call(const struct template_ref *ref, const char *method, const ProtobufCMessage *request,
               const ProtobufCMessageDescriptor *reply_type, void *reply, struct error *err);
