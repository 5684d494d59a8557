#include "services/api/core/download.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/random.h"
#include "services/api/core/window.h"

#include <sys/param.h>

struct download {
    struct window window;
    uint64_t size_bytes;
    int64_t modified_at_ms;
    uint64_t asked, given, end; /* Offsets. */
    struct guest_answer answer;
    bool is_in_answer; /* The whole file is. */
};

static int ask(struct download *download, uint64_t offset, uint32_t size_bytes, struct error *err)
{
    struct window_call *call = window_next(&download->window);
    call->offset = offset;
    call->read_bytes = size_bytes;
    return window_start(&download->window, err);
}

/* Files in /proc and /sys claim a small size that is not theirs. Only reading one tells. */
static int measure_small_file(struct download *download, struct error *err)
{
    int r = ask(download, 0, GUEST_CHUNK_BYTES, err);
    if (r >= 0)
        r = window_finish(&download->window, &download->answer, err);
    if (r < 0)
        return r;

    download->is_in_answer = download->answer.data.size < GUEST_CHUNK_BYTES;
    download->size_bytes = download->is_in_answer ? download->answer.data.size : DOWNLOAD_SIZE_UNKNOWN;
    return 0;
}

int download_open(const struct guest_ref *guest, struct file_name name, struct download **out, struct error *err)
{
    CLEANUP(download_freep) struct download *download = calloc(1, sizeof(*download));
    if (!download)
        return error_no_memory(err);
    download->window.guest = *guest;
    download->window.handle = random_u64();

    Guest__FileOpen open = GUEST__FILE_OPEN__INIT;
    open.handle = download->window.handle;
    open.path = name.path;
    open.user = name.user;
    open.mode = GUEST__FILE_OPEN__MODE__READ;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_FILE_OPEN;
    request.file_open = &open;
    int r = file_ask_entry(&download->window.guest, &request, &download->answer, err);
    if (r < 0)
        return r;

    download->size_bytes = MIN(download->answer.reply->file->size_bytes, (uint64_t)INT64_MAX);
    download->modified_at_ms = download->answer.reply->file->modified_at_ms;
    if (download->size_bytes < GUEST_CHUNK_BYTES) {
        r = measure_small_file(download, err);
        if (r < 0)
            return r;
    }
    if (!download->is_in_answer && (r = window_hold(&download->window, err)) < 0)
        return r;
    *out = TAKE(download);
    return 0;
}

void download_freep(struct download **download)
{
    if (*download) {
        window_close(&(*download)->window);
        guest_answer_clear(&(*download)->answer);
    }
    free(TAKE(*download));
}

uint64_t download_size_bytes(const struct download *download)
{
    return download->size_bytes;
}

int64_t download_modified_at_ms(const struct download *download)
{
    return download->modified_at_ms;
}

uint64_t download_select(struct download *download, uint64_t offset, uint64_t size_bytes)
{
    download->asked = download->given = MIN(offset, download->size_bytes);
    download->end = download->given + MIN(size_bytes, download->size_bytes - download->given);
    return download->size_bytes == DOWNLOAD_SIZE_UNKNOWN ? DOWNLOAD_SIZE_UNKNOWN : download->end - download->given;
}

static uint32_t chunk_at(const struct download *download, uint64_t offset)
{
    return (uint32_t)MIN(download->end - offset, GUEST_CHUNK_BYTES);
}

static int read_ahead(struct download *download, struct error *err)
{
    while (download->window.count < WINDOW_CALLS && download->asked < download->end) {
        uint32_t size_bytes = chunk_at(download, download->asked);
        int r = ask(download, download->asked, size_bytes, err);
        if (r < 0)
            return r;
        download->asked += size_bytes;
    }
    return 0;
}

int download_read(struct download *download, struct span *out, struct error *err)
{
    uint32_t wanted_bytes = chunk_at(download, download->given);
    if (download->is_in_answer || wanted_bytes == 0) {
        struct reader file = reader_of(download->answer.data.data, download->answer.data.size);
        reader_skip(&file, download->given);
        reader_span(&file, wanted_bytes, out);
        return 0;
    }

    int r = read_ahead(download, err);
    if (r >= 0)
        r = window_finish(&download->window, &download->answer, err);
    if (r < 0)
        return r;

    struct span data = download->answer.data;
    if (data.size > wanted_bytes)
        return guest_misbehaved(err, "more of a file than was asked for");
    if (data.size < wanted_bytes && download->size_bytes != DOWNLOAD_SIZE_UNKNOWN)
        return error_refuse(err, ERROR_CONFLICT, "the file shrank while it was being read");

    download->given += data.size;
    *out = data;
    return data.size == wanted_bytes && download->given < download->end;
}
