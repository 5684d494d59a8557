/* Files that are uploaded for a template's builds. They pass to the depot and back in chunks, unread. */
#pragma once

#include "lib/buffer.h"
#include "lib/reader.h"
#include "services/api/core/template/depot.h"

struct parcel {
    struct template_ref template;
    char key[65];
    uint64_t writer, offset;
    struct buffer unsent;
    bool is_committed;
};

int parcel_open(struct parcel *parcel, const struct template_ref *template, const char *key, struct error *err);
int parcel_write(struct parcel *parcel, struct span bytes, struct error *err);
int parcel_commit(struct parcel *parcel, struct error *err);

/* Drops one that was not committed. It takes a struct parcel, as http_defer() wants it. */
void parcel_clear(void *parcel);

/* Gives up to that many bytes, for message_free(). With a NULL key they are those of berth-unpack. */
int parcel_read(const struct template_ref *template, const char *key, uint64_t offset, size_t max_bytes,
                Bus__UploadPart **out, struct error *err);
