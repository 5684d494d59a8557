/* Writes a guest's file of any size in constant memory. Unless it is in place, nothing shows before the commit. */
#pragma once

#include "services/api/core/file.h"

struct upload_options {
    struct file_name name;
    bool appends;
    bool makes_parents;
    bool is_in_place;
    uint32_t permissions; /* These three are as in guest.FileOpen. */
    Guest__Variable **labels;
    size_t label_count;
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

/* As the guest described the file when it was opened. */
const Guest__File *upload_file(const struct upload *upload);
