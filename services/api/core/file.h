/* The calls on a guest's file system that move no content. `once` is as in guest.Request. */
#pragma once

#include "services/api/core/guest.h"

#define FILE_LIST_MAX_ENTRIES 10000
/* Of all the paths and link targets in one list. */
#define FILE_LIST_MAX_BYTES ((size_t)8 * 1024 * 1024)

struct file_name {
    const char *path;
    const char *user;   /* "" for the default. */
    bool wants_details; /* Of a stat or a list. */
};

/* The entry lasts for the call. A negative result, with the error set, ends the visit. */
typedef int file_visit_fn(void *context, const Guest__File *file, struct error *err);

/* Visits the one entry. A final link is not followed. */
int file_stat(struct guest_ref *guest, struct file_name name, file_visit_fn *visit, void *context, struct error *err);

/* A list beyond either limit is ERROR_INVALID. */
int file_list(struct guest_ref *guest, struct file_name name, uint32_t depth, file_visit_fn *visit, void *context,
              struct error *err);

int file_mkdir(struct guest_ref *guest, struct file_name name, bool parents, uint64_t once, struct error *err);
int file_remove(struct guest_ref *guest, struct file_name name, bool recursive, uint64_t once, struct error *err);
int file_rename(struct guest_ref *guest, struct file_name name, const char *new_path, bool parents, uint64_t once,
                struct error *err);

/* Asks, and checks that the reply has a `file`. */
int file_ask_entry(struct guest_ref *guest, const Guest__Request *request, struct guest_answer *out, struct error *err);
