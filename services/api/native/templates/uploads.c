/* The routes for the files of a template's builds. */
#include "lib/cleanup.h"
#include "services/api/core/template/parcel.h"
#include "services/api/json/value.h"
#include "services/api/native/templates/templates.h"

struct receipt {
    struct request *request;
    struct parcel parcel;
};

static int reply_upload(struct request *request, const char *key, uint64_t size_bytes, struct error *err)
{
    return request_reply(request, 200, json_pack("{ss so}", "key", key, "size_bytes", value_u64(size_bytes)), err);
}

static int take(void *context, struct span bytes, struct error *err)
{
    struct receipt *receipt = context;
    return parcel_write(&receipt->parcel, bytes, err);
}

static int finish(void *context, struct error *err)
{
    struct receipt *receipt = context;
    int r = parcel_commit(&receipt->parcel, err);
    return r < 0 ? r : reply_upload(receipt->request, receipt->parcel.key, receipt->parcel.offset, err);
}

int handle_template_upload(struct request *request, struct error *err)
{
    static const struct http_receiver receiver = { .take = take, .finish = finish };
    struct receipt *receipt = arena_alloc(&request->arena, 1, sizeof(*receipt));
    if (!receipt)
        return error_no_memory(err);
    receipt->request = request;
    struct template_ref template;
    int r = request_template(request, &template, err);
    if (r == 0)
        r = parcel_open(&receipt->parcel, &template, request_param(request, "key"), err);
    if (r < 0)
        return r;
    http_defer(request->http, parcel_clear, &receipt->parcel);
    http_receive(request->http, &receiver, receipt);
    return 0;
}

int handle_template_upload_get(struct request *request, struct error *err)
{
    struct template_ref template;
    const char *key = request_param(request, "key");
    CLEANUP(message_freep) Bus__UploadPart *part = NULL;
    int r = request_template(request, &template, err);
    if (r >= 0)
        r = parcel_read(&template, key, 0, 0, &part, err);
    return r < 0 ? r : reply_upload(request, key, part->size_bytes, err);
}
