/* The routes that reply with a file's content. */
#include "services/api/http/content.h"
#include "services/api/json/field.h"
#include "services/api/native/failure.h"
#include "services/api/native/files/files.h"
#include "services/api/native/files/path.h"

#include <inttypes.h>

int handle_file_read(struct request *request, struct error *err)
{
    struct file_name name;
    struct byte_range range = { 0 };
    struct guest_ref guest;
    struct download *download = NULL;

    int r = path_from_body(request, "path", &name, err);
    if (r >= 0)
        r = field_number(request->body, "offset", 0, INT64_MAX, &range.offset, err);
    if (r >= 0)
        r = field_require(request->body, "length", err);
    if (r >= 0)
        r = field_number(request->body, "length", 1, FILES_READ_MAX_BYTES, &range.size_bytes, err);
    if (r >= 0)
        r = request_guest(request, &guest, err);
    if (r >= 0)
        r = content_open(request->http, &guest, name, &download, err);
    if (r < 0)
        return r;
    return content_reply_part(request->http, 200, download, range, err);
}

int files_reply_download(struct request *request, const struct guest_ref *guest, struct file_name name,
                         struct error *err)
{
    struct download *download = NULL;
    int r = content_open(request->http, guest, name, &download, err);
    if (r < 0)
        return r;
    r = content_reply(request->http, download, err);
    if (r != -ERANGE)
        return r;

    struct error refusal = { 0 };
    field_refuse(&refusal, "Range", "lies outside the file's %" PRIu64 " bytes", download_size_bytes(download));
    r = request_reply(request, 416, failure_to_control_json(&refusal, http_request_id(request->http)), err);
    return r < 0 ? r : content_add_size(request->http, download, err);
}

int handle_file_download(struct request *request, struct error *err)
{
    struct file_name name;
    struct guest_ref guest;
    int r = path_from_query(request, &name, err);
    if (r >= 0)
        r = request_guest(request, &guest, err);
    return r < 0 ? r : files_reply_download(request, &guest, name, err);
}
