#include "cli/mcp/estate.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/output/report.h"
#include "cli/signals.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/wait.h>

int estate_open(struct estate *estate, struct error *err)
{
    id_generate("mcp_", estate->label);
    int r = field_set_text(json_object_get(estate->request, "metadata"), ESTATE_LABEL, estate->label, err);
    if (r == 0)
        r = scratch_bytes(NULL, 0, &estate->record_fd, err);
    if (r == 0 && fcntl(estate->record_fd, F_SETFL, O_APPEND) < 0)
        return error_errno(err, -errno, "cannot make the record of sandboxes");
    return r < 0 ? r : client_open(&estate->client, err);
}

void estate_clear(struct estate *estate)
{
    client_freep(&estate->client);
    json_decref(TAKE(estate->request));
    closep(&estate->record_fd);
}

int estate_add(const struct estate *estate, const char *id, struct error *err)
{
    char entry[ID_SIZE] = "";
    (void)text_copy(entry, sizeof entry, id);
    return write(estate->record_fd, entry, ID_SIZE) == ID_SIZE ? 0 : error_errno(err, -errno, "cannot record %s", id);
}

static bool record_read(const struct estate *estate, off_t offset, char id[ID_SIZE])
{
    return pread(estate->record_fd, id, ID_SIZE, offset) == ID_SIZE;
}

bool estate_has(const struct estate *estate, const char *id)
{
    char entry[ID_SIZE];
    for (off_t offset = 0; record_read(estate, offset, entry); offset += ID_SIZE)
        if (strcmp(entry, id) == 0)
            return true;
    return false;
}

/* The label alone would also match a fork that the person has made. */
static int own_list(const struct estate *estate, const struct api_path *path, json_t **out, struct error *err)
{
    int r = call_list(estate->client, path, out, err);
    for (size_t i = r < 0 ? 0 : json_array_size(*out); i > 0; i--)
        if (!estate_has(estate, field_text(json_array_get(*out, i - 1), "id")))
            json_array_remove(*out, i - 1);
    return r;
}

int estate_sandboxes(const struct estate *estate, json_t **out, struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes?metadata." ESTATE_LABEL "=%s", estate->label);
    return own_list(estate, &path, out, err);
}

int estate_snapshots(const struct estate *estate, json_t **out, struct error *err)
{
    return own_list(estate, &(struct api_path){ "/v1/snapshots" }, out, err);
}

int estate_reserve(const struct estate *estate, uint64_t count, struct error *err)
{
    if (TEMP_FAILURE_RETRY(fcntl(estate->record_fd, F_SETLKW, &(struct flock){ .l_type = F_WRLCK })) < 0)
        return error_errno(err, -errno, "cannot lock the record of sandboxes");
    if (signals_take())
        return error_set(err, -EINTR, "the call was interrupted");
    json_auto_t *sandboxes = NULL;
    int r = estate_sandboxes(estate, &sandboxes, err);
    if (r == 0 && json_array_size(sandboxes) + count > estate->sandboxes_max)
        return error_refuse(err, ERROR_PRECONDITION,
                            "you have %zu sandboxes and may have %" PRIu64 "; free one with delete_sandbox",
                            json_array_size(sandboxes), estate->sandboxes_max);
    return r;
}

static bool range_delete(const struct estate *estate, off_t from, off_t to)
{
    bool is_clean = true;
    for (char id[ID_SIZE]; from < to && record_read(estate, from, id); from += ID_SIZE) {
        struct api_path path;
        struct error err = { 0 };
        api_path_format(&path, "/v1/%s/%s", text_after(id, "snap_") ? "snapshots" : "sandboxes", id);
        if (call_json(estate->client, (struct api_request){ .method = "DELETE", .path = path.text }, NULL, &err) < 0 &&
            err.kind != ERROR_NOT_FOUND) {
            report("cannot delete %s: %s", id, err.message);
            is_clean = false;
        }
    }
    return is_clean;
}

/* A client that loses patience kills our process group. The process that deletes goes on. */
static bool range_delete_apart(const struct estate *estate, off_t from, off_t to)
{
    pid_t pid = fork();
    if (pid < 0)
        return range_delete(estate, from, to);
    if (pid == 0) {
        (void)setsid();
        _exit(range_delete(estate, from, to) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = 0;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

bool estate_release(struct estate *estate)
{
    struct stat record;
    off_t from = estate->released_to;
    if (fstat(estate->record_fd, &record) < 0 || record.st_size == from)
        return true;
    if (!range_delete_apart(estate, from, record.st_size))
        return false;
    estate->released_to = record.st_size;
    return true;
}
