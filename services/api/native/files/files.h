/* The routes under $S/files. */
#pragma once

#include "services/api/core/file.h"
#include "services/api/native/request.h"

#define FILES_READ_MAX_BYTES ((size_t)16 * 1024 * 1024)
#define FILES_WRITE_MAX_BYTES ((size_t)16 * 1024 * 1024)
#define FILES_BATCH_MAX_BYTES ((size_t)3 * 1024 * 1024)
#define FILES_BATCH_MAX_ENTRIES 256

/* The body of a request with that much data: its base64, and room for the rest. */
#define FILES_JSON_BYTES(data_bytes) ((data_bytes) / 3 * 4 + ROUTE_JSON_BYTES)

/* Replies with the file, or with the part that Range names. */
int files_reply_download(struct request *request, const struct guest_ref *guest, struct file_name name,
                         struct error *err);

int handle_file_download(struct request *request, struct error *err);
int handle_file_read(struct request *request, struct error *err);

int handle_file_upload(struct request *request, struct error *err);
int handle_file_write(struct request *request, struct error *err);
int handle_file_write_batch(struct request *request, struct error *err);

int handle_file_stat(struct request *request, struct error *err);
int handle_file_list(struct request *request, struct error *err);
int handle_file_mkdir(struct request *request, struct error *err);
int handle_file_remove(struct request *request, struct error *err);
int handle_file_rename(struct request *request, struct error *err);
