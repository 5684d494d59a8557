#include "services/api/core/upload.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/random.h"
#include "services/api/core/window.h"

#include <sys/param.h>

/* The guest drops a handle that goes unused, so a trickle is sent before it has filled a chunk. */
#define GATHER_MAX_MS 5000

struct upload {
    struct window window; /* Never full between calls: its next call gathers the bytes. */
    uint64_t sent_bytes;
    struct deadline send_by;
    struct guest_answer opened;
};

int upload_open(const struct guest_ref *guest, const struct upload_options *options, struct upload **out,
                struct error *err)
{
    CLEANUP(upload_freep) struct upload *upload = calloc(1, sizeof(*upload));
    if (!upload)
        return error_no_memory(err);
    int r = window_hold(&upload->window, err);
    if (r < 0)
        return r;
    upload->window.guest = *guest;
    upload->window.handle = random_u64();

    Guest__FileOpen open = GUEST__FILE_OPEN__INIT;
    open.handle = upload->window.handle;
    open.path = options->name.path;
    open.user = options->name.user;
    open.mode = options->appends ? GUEST__FILE_OPEN__MODE__APPEND : GUEST__FILE_OPEN__MODE__REPLACE;
    if (options->is_in_place)
        open.mode = GUEST__FILE_OPEN__MODE__IN_PLACE;
    open.labels = options->labels;
    open.n_labels = options->label_count;
    open.parents = options->makes_parents;
    open.permissions = options->permissions;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_FILE_OPEN;
    request.file_open = &open;
    /* A late repeat would empty the file again. */
    request.once = options->is_in_place ? open.handle : 0;
    r = file_ask_entry(&upload->window.guest, &request, &upload->opened, err);
    if (r < 0)
        return r;

    upload->send_by = deadline_in(GATHER_MAX_MS);
    *out = TAKE(upload);
    return 0;
}

void upload_freep(struct upload **upload)
{
    if (*upload) {
        window_close(&(*upload)->window);
        guest_answer_clear(&(*upload)->opened);
    }
    free(TAKE(*upload));
}

static int send_gathered(struct upload *upload, struct error *err)
{
    struct window_call *call = window_next(&upload->window);
    if (call->data.size == 0)
        return 0;

    call->offset = upload->sent_bytes;
    upload->sent_bytes += call->data.size;
    upload->send_by = deadline_in(GATHER_MAX_MS);
    int r = window_start(&upload->window, err);
    if (r < 0)
        return r;
    return upload->window.count == WINDOW_CALLS ? window_finish(&upload->window, NULL, err) : 0;
}

int upload_write(struct upload *upload, struct span bytes, struct error *err)
{
    struct reader rest = reader_of(bytes.data, bytes.size);
    while (rest.left > 0) {
        struct buffer *gathered = &window_next(&upload->window)->data;
        struct span part = { 0 };
        reader_span(&rest, MIN(rest.left, GUEST_CHUNK_BYTES - gathered->size), &part);
        if (buffer_append(gathered, part.data, part.size) < 0)
            return error_no_memory(err);

        if (gathered->size == GUEST_CHUNK_BYTES || deadline_passed(upload->send_by)) {
            int r = send_gathered(upload, err);
            if (r < 0)
                return r;
        }
    }
    return 0;
}

int upload_commit(struct upload *upload, uint64_t once, struct error *err)
{
    int r = send_gathered(upload, err);
    while (r == 0 && upload->window.count > 0)
        r = window_finish(&upload->window, NULL, err);
    if (r < 0)
        return r;

    Guest__FileClose close = GUEST__FILE_CLOSE__INIT;
    close.handle = upload->window.handle;
    close.commit = true;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.once = once;
    request.call_case = GUEST__REQUEST__CALL_FILE_CLOSE;
    request.file_close = &close;
    r = guest_ask(&upload->window.guest, &request, NO_DATA, deadline_in(GUEST_CALL_MS), NULL, err);
    if (r < 0)
        return r;

    upload->window.handle = 0;
    return 0;
}

uint64_t upload_size_bytes(const struct upload *upload)
{
    return upload->sent_bytes;
}

const Guest__File *upload_file(const struct upload *upload)
{
    return upload->opened.reply->file;
}
