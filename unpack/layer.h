/* One layer of an image, laid over those before it as the OCI image specification says. */
#pragma once

#include "unpack/tar.h"

/* `directory` is the process's root meanwhile, so no link can lead out of it. `hash` may be NULL. */
int layer_apply(const char *directory, int fd, struct sha256_ctx *hash, struct error *err);
