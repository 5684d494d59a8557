/* The documents of an image, and a registry's demand for a login. None of this does I/O. */
#pragma once

#include "lib/reader.h"
#include "lib/recipe.h"

#define OCI_DOCUMENT_MAX_BYTES ((size_t)4 << 20)
#define OCI_LAYERS_MAX 256

/* A digest, or in what `docker save` writes a file's name. */
struct blob_name {
    char text[256];
};

struct oci_manifest {
    bool is_index; /* Then `next` is the manifest for this machine, and otherwise the configuration. */
    struct blob_name next;
    size_t layer_count;
    struct blob_name layers[OCI_LAYERS_MAX];
};

/* An index or a manifest, of OCI or of Docker, or the manifest.json of `docker save`. */
int oci_manifest_parse(struct span text, struct oci_manifest *out, struct error *err);

/* Adds the image's variables, user, directory, shell and entry point. Its CMD is left out: a template starts only
 * what its own recipe says. */
int oci_config_parse(struct span text, Bus__Settings *settings, struct error *err);

struct oci_challenge {
    bool is_bearer; /* Otherwise it is Basic. */
    char realm[1024], service[256];
};

/* The value of WWW-Authenticate. */
int oci_challenge_parse(const char *text, struct oci_challenge *out, struct error *err);
