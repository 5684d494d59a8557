/* What is kept on the guest's disk about a retained command: a directory with its record and its journal. */
#pragma once

#include "lib/error.h"
#include "proto/guest.pb-c.h"

#define RECORDS_DIR "/var/lib/berth/commands"
#define RECORD_PATH_SIZE 128

/* Every `id` here is a valid stream ID, and so a safe file name. */
const char *record_directory(const char *id, char out[RECORD_PATH_SIZE]);

/* These two do not wait for the disk. They return 0 or a negative errno. */
int record_create(const Guest__Process *process, uint32_t epoch);
int record_add_exit(const char *id, Guest__Exit *exit, uint32_t epoch, uint64_t output_bytes);

/* Waits until all of the directory is on the disk. For a helper thread. */
void record_flush(const char *id);

/* For message_free(), or NULL if there is none that can be read. */
Guest__Retained *record_load(const char *id);

/* A command that was still running when the VM stopped ended as UNKNOWN, when it last wrote. The result points to
 * nothing in the record. */
Guest__Exit record_exit(const char *id, const Guest__Retained *record);
