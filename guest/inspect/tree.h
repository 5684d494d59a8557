/* Walks the file systems of two drives side by side. */
#pragma once

#include "guest/inspect/drive.h"
#include "lib/buffer.h"

/* Appends the changes at and below the absolute path `only`, as helper.Change describes them. It follows no link. */
int tree_compare(const struct pair *pair, const char *only, struct buffer *changes, struct error *err);
