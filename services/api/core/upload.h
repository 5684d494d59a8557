/* Writes a guest's file of any size in constant memory. Nothing shows in the guest before the commit. */
#pragma once

#include "services/api/core/file.h"

struct upload_options {
    struct file_name name;
    bool appends;
    bool makes_parents;
    uint32_t permissions; /* As in guest.FileOpen. */
};

struct upload;

int upload_open(const struct guest_ref *guest, const struct upload_options *options, struct upload **out,
                struct error *err);

/* Drops an upload that was not committed. */
void upload_freep(struct upload **upload);

/* Waits only while the guest is a whole window behind. After an error, only free the upload. */
int upload_write(struct upload *upload, struct span bytes, struct error *err);
int upload_commit(struct upload *upload, uint64_t once, struct error *err);

uint64_t upload_size_bytes(const struct upload *upload);
