/* DIR/logs/NAME.log, fed through a pipe so that its size can be bounded: a full log becomes NAME.log.1. */
#pragma once

#include "cli/host/site.h"

#include <stdint.h>

struct logfile {
    int source; /* Readable when there is something to copy; -1 once every writer has gone. */
    int sink;   /* For the program's output. */
    int file;
    uint64_t size_bytes;
    uint64_t max_bytes;
    struct path path;
};

/* A log lasts as long as the process. */
int logfile_open(struct logfile *log, const struct site *site, const char *name, uint64_t max_bytes, struct error *err);

/* Copies what waits in the pipe. What the disk does not take is dropped, so that no program is held up. */
void logfile_drain(struct logfile *log);

/* The last line of a log, cut to fit, or nothing. Returns `out`. */
const char *logfile_last_line(const struct site *site, const char *name, char *out, size_t size);
