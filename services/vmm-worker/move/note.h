/* A dossier as the note of a bundle: one zstd frame of the packed message. Neither function does I/O. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/reader.h"
#include "proto/worker_store.pb-c.h"

int note_write(const Bus__Dossier *dossier, struct buffer *out, struct error *err);

/* For message_free(). ERROR_PRECONDITION unless it is whole, of this format, and of that sandbox. Its volumes' names
 * are then safe in a path. */
int note_read(struct span note, const char *sandbox_id, Bus__Dossier **out, struct error *err);
