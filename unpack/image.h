/* Makes an image the sandbox's root: one from a registry, one from an archive on standard input, or an empty one. */
#pragma once

#include "lib/recipe.h"

int image_install(const Bus__UnpackJob *job, Bus__Settings *settings, struct error *err);
