/* Undoes a body's gzip as it arrives, in constant memory, with zlib. */
#pragma once

#include "lib/error.h"
#include "lib/reader.h"

struct gunzip;

/* NULL without memory. */
struct gunzip *gunzip_new(void);
void gunzip_freep(struct gunzip **gunzip);

typedef int gunzip_take_fn(void *context, struct span bytes, struct error *err);

/* Do not feed it again after an error. */
int gunzip_feed(struct gunzip *gunzip, struct span bytes, gunzip_take_fn *take, void *context, struct error *err);

/* Refuses a body that was cut short. */
int gunzip_finish(const struct gunzip *gunzip, struct error *err);
