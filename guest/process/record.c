#include "guest/process/record.h"

#include "lib/cleanup.h"
#include "lib/frame.h"
#include "lib/fs.h"
#include "lib/message.h"
#include "lib/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#define RECORD_VERSION 1
/* So that the process fits in a reply, whatever has been done to the file. */
#define RECORD_MAX_BYTES (FRAME_PAYLOAD_MAX_BYTES - 4096)

const char *record_directory(const char *id, char out[RECORD_PATH_SIZE])
{
    (void)text_format(out, RECORD_PATH_SIZE, RECORDS_DIR "/%s", id);
    return out;
}

static const char *record_path(const char *id, char out[RECORD_PATH_SIZE])
{
    (void)text_format(out, RECORD_PATH_SIZE, RECORDS_DIR "/%s/record", id);
    return out;
}

/* Packed messages that follow each other read as one. So the exit is appended, which seldom needs a new block. */
static int append(const char *id, const Guest__Retained *part, int flags)
{
    char path[RECORD_PATH_SIZE];
    CLEANUP(closep) int fd = open(record_path(id, path), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC | flags, 0600);
    if (fd < 0)
        return -errno;
    ProtobufCBinaryData packed;
    int r = message_pack(&part->base, &packed);
    if (r < 0)
        return r;
    r = fd_write_all(fd, packed.data, packed.len, deadline_in(0));
    free(packed.data);
    return r;
}

int record_create(const Guest__Process *process, uint32_t epoch)
{
    char directory[RECORD_PATH_SIZE];
    int r = fs_make_directories(RECORDS_DIR, 0755);
    if (r < 0)
        return r;
    if (mkdir(record_directory(process->stream, directory), 0700) < 0)
        return -errno;

    Guest__Retained record = GUEST__RETAINED__INIT;
    record.version = RECORD_VERSION;
    record.process = (Guest__Process *)process;
    record.epoch = epoch;
    r = append(process->stream, &record, O_CREAT | O_EXCL);
    if (r < 0)
        (void)fs_remove_tree(directory);
    return r;
}

int record_add_exit(const char *id, Guest__Exit *exit, uint32_t epoch, uint64_t output_bytes)
{
    Guest__Retained record = GUEST__RETAINED__INIT;
    record.exit = exit;
    record.epoch = epoch;
    record.output_bytes = output_bytes;
    return append(id, &record, 0);
}

void record_flush(const char *id)
{
    char path[RECORD_PATH_SIZE];
    DIR *directory = opendir(record_directory(id, path));
    if (!directory)
        return;
    /* "." and ".." are among the entries, and hold the names. */
    for (const struct dirent *entry; (entry = readdir(directory));) {
        CLEANUP(closep) int fd = openat(dirfd(directory), entry->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0)
            (void)fdatasync(fd);
    }
    closedir(directory);
}

Guest__Retained *record_load(const char *id)
{
    char path[RECORD_PATH_SIZE];
    CLEANUP(freep) char *packed = NULL;
    size_t size = 0;
    if (fs_read(record_path(id, path), RECORD_MAX_BYTES, &packed, &size) < 0)
        return NULL;
    CLEANUP(message_freep) Guest__Retained *record = guest__retained__unpack(NULL, size, (const uint8_t *)packed);
    return record && record->version == RECORD_VERSION && record->process ? TAKE(record) : NULL;
}

static uint64_t last_written_ms(const char *id, uint64_t started_at_ms)
{
    char path[RECORD_PATH_SIZE];
    DIR *directory = opendir(record_directory(id, path));
    if (!directory)
        return started_at_ms;
    time_t latest = 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            latest = MAX(latest, status.st_mtime);
    closedir(directory);
    return MAX(started_at_ms, (uint64_t)latest * 1000);
}

Guest__Exit record_exit(const char *id, const Guest__Retained *record)
{
    Guest__Exit exit = GUEST__EXIT__INIT;
    if (!record->exit) {
        exit.code = 1;
        exit.ended_at_ms = last_written_ms(id, record->process->started_at_ms);
        return exit;
    }
    ProtobufCMessage plain = exit.base;
    exit = *record->exit;
    exit.base = plain;
    return exit;
}
