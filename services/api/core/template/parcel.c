#include "services/api/core/template/parcel.h"

#include "lib/random.h"
#include "lib/text.h"
#include "services/api/core/template/template.h"

int parcel_open(struct parcel *parcel, const struct template_ref *template, const char *key, struct error *err)
{
    if (!upload_key_is_valid(key))
        return error_refuse(err, ERROR_INVALID, "an upload's key is 64 hex digits in lower case");
    *parcel = (struct parcel){ .template = *template, .writer = random_u64() };
    (void)text_copy(parcel->key, sizeof(parcel->key), key);
    return template_check_name(template, err);
}

static int send_request(struct parcel *parcel, Bus__UploadRequest request, struct error *err)
{
    Bus__TemplateRef named = template_ref_message(&parcel->template);
    request.ref = &named;
    request.key = parcel->key;
    request.writer = parcel->writer;
    request.offset = parcel->offset;
    int r = depot_call(&parcel->template, "upload_write", &request.base, &bus__empty__descriptor, NULL, err);
    parcel->offset += request.data.len;
    return r;
}

static int send_unsent(struct parcel *parcel, bool commits, struct error *err)
{
    Bus__UploadRequest request = BUS__UPLOAD_REQUEST__INIT;
    request.data = (ProtobufCBinaryData){ parcel->unsent.size, parcel->unsent.data };
    request.commits = commits;
    int r = send_request(parcel, request, err);
    buffer_consume(&parcel->unsent, parcel->unsent.size);
    parcel->is_committed = commits && r == 0;
    return r;
}

int parcel_write(struct parcel *parcel, struct span bytes, struct error *err)
{
    if (buffer_append(&parcel->unsent, bytes.data, bytes.size) < 0)
        return error_no_memory(err);
    return parcel->unsent.size < UPLOAD_CHUNK_BYTES ? 0 : send_unsent(parcel, false, err);
}

int parcel_commit(struct parcel *parcel, struct error *err)
{
    return send_unsent(parcel, true, err);
}

void parcel_clear(void *context)
{
    struct parcel *parcel = context;
    Bus__UploadRequest request = BUS__UPLOAD_REQUEST__INIT;
    request.aborts = true;
    if (parcel->offset > 0 && !parcel->is_committed)
        (void)send_request(parcel, request, &(struct error){ 0 });
    buffer_clear(&parcel->unsent);
}

int parcel_read(const struct template_ref *template, const char *key, uint64_t offset, size_t max_bytes,
                Bus__UploadPart **out, struct error *err)
{
    Bus__TemplateRef named = template_ref_message(template);
    Bus__UploadRequest request = BUS__UPLOAD_REQUEST__INIT;
    request.ref = key ? &named : NULL;
    request.key = key ? key : "";
    request.offset = offset;
    request.max_bytes = (uint32_t)max_bytes;
    return depot_call(template, "upload_read", &request.base, &bus__upload_part__descriptor, out, err);
}
