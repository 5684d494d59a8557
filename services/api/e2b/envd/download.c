/* GET /files. */
#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/http/content.h"

static int refuse_range(struct e2b_request *request, const struct download *download, struct error *err)
{
    int r = e2b_reply(request, 416, json_pack("{si ss}", "code", 416, "message", "Range lies outside the file"), err);
    return r < 0 ? r : content_add_size(request->http, download, err);
}

int envd_download(struct e2b_request *request, struct error *err)
{
    struct file_name name;
    struct download *download = NULL;
    int r = envd_name_of(request, "path", http_query(request->http, "path"), &name, err);
    if (r == 0)
        r = content_open(request->http, &request->guest, name, &download, err);
    if (r < 0)
        return r;
    r = content_reply(request->http, download, err);
    if (r == -ERANGE)
        return refuse_range(request, download, err);

    /* A signed URL is made for a browser, and has the API's origin: any page may read it, and it is never one itself.
     */
    if (r == 0)
        r = http_add_header(request->http, "Content-Security-Policy", "sandbox", err);
    return r < 0 ? r : http_add_header(request->http, "Access-Control-Allow-Origin", "*", err);
}
