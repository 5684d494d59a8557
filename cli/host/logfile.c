#include "cli/host/logfile.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define PIPE_BYTES 65536

static struct path path_of(const struct site *site, const char *name)
{
    return site_path(site, "logs/%s.log", name);
}

static int file_open(struct logfile *log)
{
    struct stat status;
    log->file = open(log->path.text, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (log->file < 0 || fstat(log->file, &status) < 0)
        return -errno;
    log->size_bytes = (uint64_t)status.st_size;
    return 0;
}

int logfile_open(struct logfile *log, const struct site *site, const char *name, uint64_t max_bytes, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, -errno, "cannot make a pipe");
    *log = (struct logfile){ .source = ends[0], .sink = ends[1], .max_bytes = max_bytes, .path = path_of(site, name) };
    int r = file_open(log);
    return r < 0 ? error_errno(err, r, "cannot open %s", log->path.text) : 0;
}

static void rotate(struct logfile *log)
{
    struct path older;
    (void)text_format(older.text, sizeof older.text, "%s.1", log->path.text);
    (void)rename(log->path.text, older.text);
    closep(&log->file);
    log->size_bytes = 0;
}

void logfile_drain(struct logfile *log)
{
    char bytes[PIPE_BYTES];
    ssize_t count = read(log->source, bytes, sizeof bytes);
    if (count == 0)
        closep(&log->source);
    if (count <= 0)
        return;

    if (log->size_bytes + (uint64_t)count > log->max_bytes)
        rotate(log);
    if (log->file < 0 && file_open(log) < 0)
        return;
    ssize_t written = write(log->file, bytes, (size_t)count);
    if (written > 0)
        log->size_bytes += (uint64_t)written;
}

const char *logfile_last_line(const struct site *site, const char *name, char *out, size_t size)
{
    out[0] = '\0';
    CLEANUP(fclosep) FILE *file = fopen(path_of(site, name).text, "re");
    CLEANUP(freep) char *line = NULL;
    size_t capacity = 0;
    while (file && getline(&line, &capacity, file) > 0)
        if (line[0] != '\n')
            (void)text_format(out, size, "%.*s", (int)strcspn(line, "\n"), line);
    return out;
}
