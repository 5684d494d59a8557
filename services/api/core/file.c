#include "services/api/core/file.h"

#include "lib/cleanup.h"
#include "services/api/core/ticket.h"

/* What an entry of a list takes as JSON, and what each byte of its text does. */
#define ENTRY_WEIGHT 1536
#define TEXT_WEIGHT 4

int file_ask_entry(struct guest_ref *guest, const Guest__Request *request, struct guest_answer *out, struct error *err)
{
    int r = guest_ask(guest, request, NO_DATA, deadline_in(GUEST_CALL_MS), out, err);
    if (r < 0)
        return r;
    if (out->reply->result_case != GUEST__REPLY__RESULT_FILE)
        return guest_misbehaved(err, "no description of the file");
    return 0;
}

int file_stat(struct guest_ref *guest, struct file_name name, file_visit_fn *visit, void *context, struct error *err)
{
    Guest__FileStat stat = GUEST__FILE_STAT__INIT;
    stat.path = name.path;
    stat.user = name.user;
    stat.details = name.wants_details;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_FILE_STAT;
    request.file_stat = &stat;

    CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };
    int r = file_ask_entry(guest, &request, &answer, err);
    if (r < 0)
        return r;
    return visit(context, answer.reply->file, err);
}

static size_t text_bytes_of(const Guest__File *file)
{
    /* A label counts for what it costs a dialect to hold, which is far more than an empty one takes on the wire. */
    const Guest__FileDetails *details = file->details;
    size_t details_bytes = details ? guest__file_details__get_packed_size(details) + 128 * details->n_labels : 0;
    return file->path.len + file->symlink_target.len + details_bytes;
}

int file_list(struct guest_ref *guest, struct file_name name, uint32_t depth, file_visit_fn *visit, void *context,
              struct error *err)
{
    Guest__FileList list = GUEST__FILE_LIST__INIT;
    list.path = name.path;
    list.user = name.user;
    list.depth = depth;
    list.details = name.wants_details;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_FILE_LIST;
    request.file_list = &list;

    struct deadline deadline = deadline_in(GUEST_CALL_MS);
    size_t name_bytes = 0, held_bytes = 0;
    for (;;) {
        CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };
        int r = guest_ask(guest, &request, NO_DATA, deadline, &answer, err);
        if (r < 0)
            return r;
        const Guest__Files *part = answer.reply->result_case == GUEST__REPLY__RESULT_FILES ? answer.reply->files : NULL;
        if (!part || (part->more && part->n_files == 0))
            return guest_misbehaved(err, "no list of files");

        for (size_t i = 0; i < part->n_files; i++) {
            name_bytes += text_bytes_of(part->files[i]);
            if (++list.skip > FILE_LIST_MAX_ENTRIES || name_bytes > FILE_LIST_MAX_BYTES)
                return error_refuse(err, ERROR_INVALID,
                                    "the list has more than %d entries or %zu bytes of names: ask for less depth",
                                    FILE_LIST_MAX_ENTRIES, FILE_LIST_MAX_BYTES);
            r = ticket_hold(&held_bytes, (size_t)ENTRY_WEIGHT * list.skip + TEXT_WEIGHT * name_bytes, err);
            if (r == 0)
                r = visit(context, part->files[i], err);
            if (r < 0)
                return r;
        }
        if (!part->more)
            return 0;
    }
}

static int change(struct guest_ref *guest, Guest__Request *request, uint64_t once, struct error *err)
{
    request->once = once;
    return guest_ask(guest, request, NO_DATA, deadline_in(GUEST_CALL_MS), NULL, err);
}

int file_mkdir(struct guest_ref *guest, struct file_name name, bool parents, uint64_t once, struct error *err)
{
    Guest__FileMkdir mkdir = GUEST__FILE_MKDIR__INIT;
    mkdir.path = name.path;
    mkdir.user = name.user;
    mkdir.parents = parents;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_FILE_MKDIR;
    request.file_mkdir = &mkdir;
    return change(guest, &request, once, err);
}

int file_remove(struct guest_ref *guest, struct file_name name, bool recursive, uint64_t once, struct error *err)
{
    Guest__FileRemove remove = GUEST__FILE_REMOVE__INIT;
    remove.path = name.path;
    remove.user = name.user;
    remove.recursive = recursive;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_FILE_REMOVE;
    request.file_remove = &remove;
    return change(guest, &request, once, err);
}

int file_rename(struct guest_ref *guest, struct file_name name, const char *new_path, bool parents, uint64_t once,
                struct error *err)
{
    Guest__FileRename rename = GUEST__FILE_RENAME__INIT;
    rename.old_path = name.path;
    rename.new_path = new_path;
    rename.user = name.user;
    rename.parents = parents;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_FILE_RENAME;
    request.file_rename = &rename;
    return change(guest, &request, once, err);
}
