/* One file call, carried out on a helper thread. */
#pragma once

#include "guest/core/chore.h"
#include "guest/files/place.h"
#include "guest/link/call.h"
#include "lib/buffer.h"

struct file_operation;

/* On a helper thread. It may read the call, and fills in the results. */
typedef int file_work(struct file_operation *operation, struct error *err);

struct file_operation {
    struct call *call;
    struct place place;
    char other_path[PATH_MAX]; /* Of a rename. */
    struct transfer *handle;
    /* On the loop, between the work and the reply. It gets the result and may change it. Or NULL. */
    int (*conclude)(struct file_operation *operation, int result, struct error *err);

    /* The results. They are freed with the operation. */
    Guest__File *file;
    Guest__Files *files;
    struct buffer data;

    file_work *work;
    struct chore chore;
};

/* `path` is NULL for a call that names none. */
int file_operation_new(struct call *call, const char *path, const char *user, struct file_operation **out,
                       struct error *err);

/* Takes the operation, and answers its call in the end. */
void file_operation_start(struct file_operation *operation, file_work *work);

/* Both at once, as a call_handler. */
int file_operation_run(struct call *call, const char *path, const char *user, file_work *work, struct error *err);
