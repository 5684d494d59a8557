#include "cli/copy/file.h"

#include "cli/client/call.h"
#include "cli/signals.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>

/* For a pipe whose other end is in the user's hands, and for the guest's final flush of a large file. */
#define PATIENCE_MS ((uint64_t)24 * 60 * 60 * 1000)
#define FLUSH_MAX_MS ((uint64_t)10 * 60 * 1000)
/* For a helper VM to come free and boot. */
#define HELPER_MAX_MS ((uint64_t)10 * 60 * 1000)
#define PERMISSION_BITS 0777

static int content_path(const struct copy *copy, const char *guest_path, struct api_path *out, struct error *err)
{
    api_path_format(out, "/v1/sandboxes/%s/%s/content", copy->sandbox.text,
                    copy->snapshot ? "snapshot-files" : "files");
    int r = api_path_add(out, "snapshot", copy->snapshot, err);
    if (r == 0)
        r = api_path_add(out, "path", guest_path, err);
    return r < 0 ? r : api_path_add(out, "user", copy->user, err);
}

struct file_source {
    int fd;
    struct tally *tally;
    int failure;
};

static size_t source_read(char *out, size_t one, size_t size, void *context)
{
    struct file_source *source = context;
    ssize_t count = read(source->fd, out, one * size);
    if (count < 0 && errno == EAGAIN && deadline_poll(deadline_in(PATIENCE_MS), source->fd, POLLIN) > 0)
        count = read(source->fd, out, one * size);
    if (count < 0) {
        source->failure = -errno;
        return CURL_READFUNC_ABORT;
    }
    tally_add(source->tally, (uint64_t)count);
    return (size_t)count;
}

static int upload_once(struct copy *copy, int fd, const char *path, struct error *err)
{
    struct file_source source = { .fd = fd, .tally = &copy->tally };
    struct api_request request = {
        .method = "PUT", .path = path, .source = { source_read, &source }, .silence_max_ms = FLUSH_MAX_MS
    };
    CLEANUP(exchange_freep) struct exchange *exchange = NULL;
    int r = exchange_open(copy->client, &request, &exchange, err);
    return source.failure < 0 ? error_errno(err, source.failure, "cannot read the source") : r;
}

int copy_file_in(struct copy *copy, int fd, const char *guest_path, uint32_t mode, struct error *err)
{
    char octal[16];
    (void)text_format(octal, sizeof octal, "%o", mode & PERMISSION_BITS);
    struct api_path path;
    int r = content_path(copy, guest_path, &path, err);
    if (r == 0)
        r = api_path_add(&path, "mode", mode & PERMISSION_BITS ? octal : NULL, err);
    if (r < 0)
        return r;

    off_t start = lseek(fd, 0, SEEK_CUR);
    struct retry retry = { 0 };
    copy->tally.entries = 1;
    do {
        copy->tally.size_bytes = 0;
        r = upload_once(copy, fd, path.text, err);
    } while (r < 0 && (copy->tally.size_bytes == 0 || lseek(fd, start, SEEK_SET) >= 0) &&
             client_retries(copy->client, &retry, err));
    return r;
}

struct file_sink {
    int fd;
    char version[128]; /* The ETag of what has been written so far. */
    struct retry retry;
};

static int download_once(struct copy *copy, const char *path, struct file_sink *sink, struct error *err)
{
    bool resumes = copy->tally.size_bytes > 0;
    char range[48];
    (void)text_format(range, sizeof range, "bytes=%" PRIu64 "-", copy->tally.size_bytes);
    struct api_request request = {
        .method = "GET",
        .path = path,
        .headers = { { "Range", resumes ? range : NULL }, { "If-Range", resumes ? sink->version : NULL } },
        .silence_max_ms = copy->snapshot ? HELPER_MAX_MS : 0,
    };
    CLEANUP(exchange_freep) struct exchange *exchange = NULL;
    int r = exchange_open(copy->client, &request, &exchange, err);
    if (r < 0)
        return r;
    if (resumes && (!*sink->version || !exchange_header(exchange, "Content-Range")))
        return error_refuse(err, ERROR_CONFLICT, "the file changed while it was being copied; copy it again");
    const char *version = exchange_header(exchange, "ETag");
    (void)text_copy(sink->version, sizeof sink->version, version ? version : "");

    for (;;) {
        struct span bytes = { 0 };
        r = exchange_read(exchange, &bytes, err);
        if (r < 0 || bytes.size == 0)
            return r;
        r = fd_write_all(sink->fd, bytes.data, bytes.size, deadline_in(PATIENCE_MS));
        if (r < 0)
            return error_errno(err, r, "cannot write the copy");
        tally_add(&copy->tally, bytes.size);
        sink->retry = (struct retry){ 0 };
    }
}

int copy_file_out_to_fd(struct copy *copy, const char *guest_path, int fd, struct error *err)
{
    struct api_path path;
    int r = content_path(copy, guest_path, &path, err);
    if (r < 0)
        return r;

    struct file_sink sink = { .fd = fd };
    copy->tally.entries = 1;
    do
        r = download_once(copy, path.text, &sink, err);
    while (r < 0 && client_retries(copy->client, &sink.retry, err));
    return r;
}

static int staged_fill(struct copy *copy, const struct node *source, int fd, struct error *err)
{
    /* Ctrl-C must come back to us, so that the staged file is removed. */
    copy->client->interrupt_fd = signals_fd();
    int r = copy_file_out_to_fd(copy, source->path, fd, err);
    copy->client->interrupt_fd = -1;

    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, source->modified };
    if (r == 0 && (fchmod(fd, source->mode & PERMISSION_BITS) < 0 || futimens(fd, times) < 0))
        return error_errno(err, -errno, "cannot set the copy's mode and time");
    return r;
}

int copy_file_out(struct copy *copy, const struct node *source, const struct place *place, struct error *err)
{
    char path[PATH_MAX];
    char staged[PATH_MAX + 32];
    int r = place_to_path(place, path, err);
    if (r == 0)
        r = signals_catch(err);
    if (r < 0)
        return r;

    (void)text_format(staged, sizeof staged, "%s/.berth-XXXXXX", place->directory);
    CLEANUP(closep) int fd = mkostemp(staged, O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, -errno, "cannot write in %s", place->directory);

    /* Renaming replaces a link that is in the way, where opening would write through it. */
    r = staged_fill(copy, source, fd, err);
    if (r == 0 && (close(take_fd(&fd)) < 0 || rename(staged, path) < 0))
        r = error_errno(err, -errno, "cannot write %s", path);
    if (r < 0)
        (void)unlink(staged);
    return r;
}
