/* POST /files: one file as the body, or several in a form. Each is written in place, as it arrives. */
#include "services/api/core/upload.h"
#include "lib/text.h"
#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/http/form.h"
#include "services/api/http/gzip.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define LABEL_HEADER "X-Metadata-"
#define LABELS_MAX 64
#define LABELS_MAX_BYTES 4096
#define FILES_MAX 10000

struct uploads {
    struct e2b_request *request;
    const char *path; /* From the query, or NULL. */
    Guest__Variable *labels[LABELS_MAX];
    size_t label_count, label_bytes;

    struct gunzip *gunzip; /* Each of these three may be NULL. */
    struct form *form;
    struct upload *current;
    json_t *written;
};

static void clear_uploads(void *context)
{
    struct uploads *uploads = context;
    gunzip_freep(&uploads->gunzip);
    form_freep(&uploads->form);
    upload_freep(&uploads->current);
    json_decref(uploads->written);
}

static int add_label(void *context, const char *header, const char *value)
{
    struct uploads *uploads = context;
    if (strncasecmp(header, LABEL_HEADER, strlen(LABEL_HEADER)) != 0)
        return 0;
    const char *given = header + strlen(LABEL_HEADER);
    uploads->label_bytes += strlen(given) + strlen(value);
    if (!*given || uploads->label_count == LABELS_MAX || uploads->label_bytes > LABELS_MAX_BYTES)
        return -EINVAL;

    char *name = arena_alloc(&uploads->request->arena, strlen(given) + 1, 1);
    Guest__Variable *label = arena_alloc(&uploads->request->arena, 1, sizeof(*label));
    if (!name || !label)
        return -ENOMEM;
    for (size_t i = 0; given[i]; i++)
        name[i] = (char)tolower((unsigned char)given[i]);
    guest__variable__init(label);
    label->name = name;
    label->value = value;
    uploads->labels[uploads->label_count++] = label;
    return 0;
}

static int finish_file(struct uploads *uploads, struct error *err)
{
    CLEANUP(upload_freep) struct upload *upload = TAKE(uploads->current);
    if (!upload)
        return 0;
    int r = upload_commit(upload, uploads->request->claim.once + json_array_size(uploads->written), err);
    if (r < 0)
        return r;

    CLEANUP(json_decrefp) json_t *entry = envd_entry_to_json(upload_file(upload));
    json_t *labels = uploads->label_count ? envd_variables_to_json(uploads->labels, uploads->label_count) : NULL;
    json_t *info = json_pack("{sO ss sO so*}", "name", json_object_get(entry, "name"), "type", "file", "path",
                             json_object_get(entry, "path"), "metadata", labels);
    return json_array_append_new(uploads->written, info) < 0 ? error_no_memory(err) : 0;
}

static int start_file(void *context, const char *file_name, struct error *err)
{
    struct uploads *uploads = context;
    int r = finish_file(uploads, err);
    if (r < 0)
        return r;
    /* A signature covers the query's path, so no part may name another. */
    const char *path = uploads->path ? uploads->path : file_name;
    if (!path || !*path)
        return field_refuse(err, "path", "is needed in the query, or as the part's filename");
    if (json_array_size(uploads->written) == (uploads->path ? 1 : FILES_MAX))
        return error_refuse(err, ERROR_INVALID, "a form has one file with a path in the query, and up to %d without",
                            FILES_MAX);

    struct upload_options options = {
        .is_in_place = true, .makes_parents = true, .labels = uploads->labels, .label_count = uploads->label_count
    };
    r = envd_name_of(uploads->request, "path", path, &options.name, err);
    return r < 0 ? r : upload_open(&uploads->request->guest, &options, &uploads->current, err);
}

static int take_content(void *context, struct span bytes, struct error *err)
{
    struct uploads *uploads = context;
    return upload_write(uploads->current, bytes, err);
}

static int take_plain(void *context, struct span bytes, struct error *err)
{
    struct uploads *uploads = context;
    return uploads->form ? form_feed(uploads->form, bytes, err) : take_content(uploads, bytes, err);
}

static int take_body(void *context, struct span bytes, struct error *err)
{
    struct uploads *uploads = context;
    return uploads->gunzip ? gunzip_feed(uploads->gunzip, bytes, take_plain, uploads, err)
                           : take_plain(uploads, bytes, err);
}

static int finish_body(void *context, struct error *err)
{
    struct uploads *uploads = context;
    int r = uploads->gunzip ? gunzip_finish(uploads->gunzip, err) : 0;
    if (r == 0 && uploads->form)
        r = form_finish(uploads->form, err);
    if (r == 0)
        r = finish_file(uploads, err);
    if (r == 0 && json_array_size(uploads->written) == 0)
        r = error_refuse(err, ERROR_INVALID, "the form has no part named file");
    if (r == 0)
        r = e2b_reply(uploads->request, 200, TAKE(uploads->written), err);
    return r < 0 ? r : http_add_header(uploads->request->http, "Access-Control-Allow-Origin", "*", err);
}

static int parse_head(struct uploads *uploads, struct error *err)
{
    const struct http_exchange *http = uploads->request->http;
    const char *path = http_query(http, "path");
    uploads->path = path && *path ? path : NULL;

    int r = http_each_header(http, add_label, uploads);
    if (r == -EINVAL)
        return field_refuse(err, "metadata", "may have %d named entries, of %d bytes in all", LABELS_MAX,
                            LABELS_MAX_BYTES);
    const char *encoding = http_header(http, "Content-Encoding");
    bool is_compressed = encoding && strcasecmp(encoding, "identity") != 0;
    if (is_compressed && strcasecmp(encoding, "gzip") != 0)
        return field_refuse(err, "Content-Encoding", "must be gzip or identity");
    if (r < 0 || (is_compressed && !(uploads->gunzip = gunzip_new())) || !(uploads->written = json_array()))
        return error_no_memory(err);
    return 0;
}

int envd_upload(struct e2b_request *request, struct error *err)
{
    static const struct http_receiver receiver = { take_body, finish_body };

    struct uploads *uploads = arena_alloc(&request->arena, 1, sizeof(*uploads));
    if (!uploads)
        return error_no_memory(err);
    uploads->request = request;
    http_defer(request->http, clear_uploads, uploads);

    const struct form_taker taker = { .field = "file", .start = start_file, .take = take_content, .context = uploads };
    int r = parse_head(uploads, err);
    if (r == 0)
        r = form_is_sent(request->http) ? form_open(request->http, &taker, &uploads->form, err)
                                        : start_file(uploads, NULL, err);
    if (r == 0)
        http_receive(request->http, &receiver, uploads);
    return r;
}
