/* A client of the OCI distribution protocol that only pulls. What is asked for by digest is checked against it. */
#pragma once

#include "lib/buffer.h"
#include "lib/image_name.h"

struct registry {
    struct image_name name;
    const char *username, *password; /* Empty for no login. */
    struct buffer authorization;     /* A whole header, once the registry has asked for one. */
};

void registry_clear(struct registry *registry);

int registry_read_manifest(struct registry *registry, const char *reference, struct buffer *out, struct error *err);
int registry_read_blob(struct registry *registry, const char *digest, struct buffer *out, struct error *err);

/* Unpacks the layer as it arrives. */
int registry_apply_layer(struct registry *registry, const char *digest, const char *directory, struct error *err);
