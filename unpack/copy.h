/* COPY and ADD, by Docker's rules: a directory's content is copied, not the directory, and a file goes into the
 * destination if that ends in a slash or is a directory. */
#pragma once

#include "lib/recipe.h"

/* `fd` gives a tar, whose names are relative to the build's context. */
int copy_sources(const Bus__Step *step, int fd, struct error *err);

int copy_text(const Bus__Step *step, struct error *err);
