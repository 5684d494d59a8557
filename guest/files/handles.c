/* The file calls that go through a handle. */
#include "guest/files/calls.h"

#include "guest/files/operation.h"
#include "guest/files/staging.h"
#include "guest/link/lapse.h"
#include "lib/cleanup.h"
#include "lib/guest_link.h"

#include <fcntl.h>
#include <sys/param.h>

#define HANDLES_MAX 1024
#define UNUSED_MAX_MS (10 * 60 * 1000)

struct transfer {
    uint64_t id;
    int fd;
    bool is_for_reading;
    struct staging staging; /* When reading, only its place is set. */
    unsigned references;    /* The table's, and one for each operation. Counted on the loop. */
    struct lapse unused;
    LIST_ENTRY(transfer) entry;
};

static LIST_HEAD(, transfer) handles;
static size_t handle_count;

static struct transfer *find_handle(uint64_t id)
{
    struct transfer *handle;
    LIST_FOREACH (handle, &handles, entry)
        if (handle->id == id)
            return handle;
    return NULL;
}

static void release(struct transfer *handle)
{
    if (--handle->references)
        return;
    closep(&handle->fd);
    free(handle);
    handle_count--;
}

static void unlist(struct transfer *handle)
{
    LIST_REMOVE(handle, entry);
    lapse_cancel(&handle->unused);
    release(handle);
}

void file_handles_close_all(void)
{
    for (struct transfer *handle = LIST_FIRST(&handles), *next; handle; handle = next) {
        next = LIST_NEXT(handle, entry);
        unlist(handle);
    }
}

static void on_unused(struct lapse *lapse)
{
    unlist(OWNER_OF(lapse, struct transfer, unused));
}

static int release_after(struct file_operation *operation, int result, struct error *err)
{
    (void)err;
    release(operation->handle);
    return result;
}

static int open_file(struct file_operation *operation, struct error *err)
{
    struct transfer *handle = operation->handle;
    const char *path = handle->staging.place.path;
    struct stat status;
    int r;
    if (handle->is_for_reading)
        r = regular_file_open(path, O_RDONLY, &handle->fd, &status, err);
    else if (handle->staging.is_in_place)
        r = staging_open_target(&handle->staging, operation->call->request->file_open, &handle->fd, err);
    else
        r = staging_open(&handle->staging, &handle->fd, err);
    if (r < 0)
        return r;
    if (!handle->is_for_reading && fstat(handle->fd, &status) < 0)
        return error_errno(err, -errno, "cannot write %s", path);
    operation->file = file_describe(path, &status);
    return operation->file ? 0 : error_no_memory(err);
}

/* Of an open and its repeat, the first to finish stays. */
static int list_opened(struct file_operation *operation, int result, struct error *err)
{
    struct transfer *handle = operation->handle;
    if (result < 0 || find_handle(handle->id))
        return release_after(operation, result, err);
    LIST_INSERT_HEAD(&handles, handle, entry);
    lapse_renew(&handle->unused, UNUSED_MAX_MS);
    return 0;
}

int serve_file_open(struct call *call, struct error *err)
{
    const Guest__FileOpen *request = call->request->file_open;
    if (handle_count == HANDLES_MAX)
        return error_set(err, -EAGAIN, "the sandbox already has %d files in transfer", HANDLES_MAX);
    CLEANUP(freep) struct transfer *handle = malloc(sizeof(*handle));
    if (!handle)
        return error_no_memory(err);
    struct file_operation *operation = NULL;
    int r = file_operation_new(call, request->path, request->user, &operation, err);
    if (r < 0)
        return r;

    *handle = (struct transfer){
        .id = request->handle,
        .fd = -1,
        .is_for_reading = request->mode == GUEST__FILE_OPEN__MODE__READ,
        .staging = { .place = operation->place,
                     .appends = request->mode == GUEST__FILE_OPEN__MODE__APPEND,
                     .is_in_place = request->mode == GUEST__FILE_OPEN__MODE__IN_PLACE,
                     .makes_parents = request->parents,
                     .permissions = request->permissions },
        .references = 1,
        .unused.expired = on_unused,
    };
    handle_count++;
    operation->handle = TAKE(handle);
    operation->conclude = list_opened;
    file_operation_start(operation, open_file);
    return 0;
}

static int use_handle(struct call *call, uint64_t id, bool is_for_reading, struct file_operation **out,
                      struct error *err)
{
    struct transfer *handle = find_handle(id);
    if (!handle)
        return error_set(err, -EBADF, "the file is no longer open in the sandbox");
    if (handle->is_for_reading != is_for_reading)
        return error_set(err, -EINVAL, "the file is not open for %s", is_for_reading ? "reading" : "writing");
    int r = file_operation_new(call, NULL, NULL, out, err);
    if (r < 0)
        return r;
    handle->references++;
    lapse_renew(&handle->unused, UNUSED_MAX_MS);
    (*out)->handle = handle;
    (*out)->conclude = release_after;
    return 0;
}

static int read_file(struct file_operation *operation, struct error *err)
{
    const Guest__FileRead *request = operation->call->request->file_read;
    struct buffer *data = &operation->data;
    size_t wanted = MIN(request->max_bytes, GUEST_CHUNK_BYTES);
    uint8_t *room = buffer_reserve(data, wanted);
    if (!room)
        return error_no_memory(err);
    while (data->size < wanted) {
        ssize_t size =
            pread(operation->handle->fd, room + data->size, wanted - data->size, (off_t)(request->offset + data->size));
        if (size == 0 || (size < 0 && errno == EAGAIN))
            break;
        if (size < 0)
            return error_errno(err, -errno, "cannot read %s", operation->handle->staging.place.path);
        buffer_commit(data, (size_t)size);
    }
    return 0;
}

int serve_file_read(struct call *call, struct error *err)
{
    struct file_operation *operation = NULL;
    int r = use_handle(call, call->request->file_read->handle, true, &operation, err);
    if (r >= 0)
        file_operation_start(operation, read_file);
    return r;
}

static int write_file(struct file_operation *operation, struct error *err)
{
    const struct call *call = operation->call;
    const struct transfer *handle = operation->handle;
    return staging_write(&handle->staging, handle->fd, call->request->file_write->offset, call->data, err);
}

int serve_file_write(struct call *call, struct error *err)
{
    struct file_operation *operation = NULL;
    int r = call_keep_data(call, err);
    if (r >= 0)
        r = use_handle(call, call->request->file_write->handle, false, &operation, err);
    if (r >= 0)
        file_operation_start(operation, write_file);
    return r;
}

static int commit_file(struct file_operation *operation, struct error *err)
{
    return staging_commit(&operation->handle->staging, operation->handle->fd, err);
}

int serve_file_close(struct call *call, struct error *err)
{
    const Guest__FileClose *request = call->request->file_close;
    struct file_operation *commit = NULL;
    int r = request->commit ? use_handle(call, request->handle, false, &commit, err) : 0;
    if (r < 0)
        return r;
    struct transfer *handle = find_handle(request->handle);
    if (handle)
        unlist(handle);
    if (commit)
        file_operation_start(commit, commit_file);
    else
        call_finish(call, 0, NULL);
    return 0;
}
