/* Writes and reads bundles. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/internal.h"

#include <string.h>

#define LISTS_MAX_BYTES 4096

int bundle_read(struct blob_store *store, const char *name, const struct sealer *sealer, struct contents *out,
                struct buffer *note, struct deadline deadline, struct error *err)
{
    struct object_name object;
    CLEANUP(buffer_clear) struct buffer bytes = { 0 };
    int r = object_of_bundle(name, &object, err);
    if (r == 0)
        r = store->objects->get(store->objects, object.text, envelope_bound(BLOB_NOTE_MAX_BYTES) + LISTS_MAX_BYTES,
                                &bytes, deadline, err);
    if (r == -ENOENT)
        return error_refuse(err, ERROR_NOT_FOUND, "%s is missing from the blob store", name);
    return r < 0 ? r : contents_decode(name, span_of(&bytes), sealer, out, note, err);
}

/* A collector removes a notice before it reads the bundles. If the notice is there after the write, it will see this.
 */
int bundle_write(struct upload *upload, const char *name, const struct contents *contents, const struct sealer *sealer,
                 struct span note, struct error *err)
{
    struct objects *objects = upload->store->objects;
    struct object_name object;
    CLEANUP(buffer_clear) struct buffer bytes = { 0 };
    int r = object_of_bundle(name, &object, err);
    if (r < 0)
        return r;
    if (contents_encode(name, contents, sealer, note, &bytes) < 0)
        return error_no_memory(err);
    upload->sent_bytes += bytes.size;
    r = upload_is_alive(upload, err);
    if (r <= 0)
        return error_negative(r);
    r = objects->put(objects, object.text, span_of(&bytes), upload->deadline, err);
    if (r < 0 || (r = upload_is_alive(upload, err)) != 0)
        return r < 0 ? r : 0;
    (void)objects->remove(objects, object.text, upload->deadline, &(struct error){ 0 });
    return -EIO;
}

struct shipment {
    struct contents contents;
    struct local locals[BLOB_VOLUMES_MAX];
};

static void shipment_freep(struct shipment **shipment)
{
    for (size_t i = 0; *shipment && i < BLOB_VOLUMES_MAX; i++)
        local_clear(&(*shipment)->locals[i]);
    free(TAKE(*shipment));
}

static int add_volume(struct upload *upload, const struct sealer *sealer, const struct blob_put *put,
                      const struct blob_volume *volume, struct shipment *shipment, struct error *err)
{
    struct local *local = &shipment->locals[shipment->contents.count];
    struct content *content = &shipment->contents.volumes[shipment->contents.count++];
    content->name = volume->name;
    CLEANUP(basis_clear) struct basis basis = { 0 };
    int r = local_open(upload->storage, volume->name, local, err);
    if (r == 0)
        r = basis_choose(upload, sealer, local, volume->basis, &basis, err);
    if (r < 0)
        return r;
    if (!volume_name_equals(basis.local.name, volume->name))
        return pack_volume(upload, sealer, local, put->is_template, &basis, &content->index, err);
    content->index = basis.chain.indexes[0];
    return 0;
}

static int send_all(struct upload *upload, const struct sealer *sealer, const struct blob_put *put, struct error *err)
{
    CLEANUP(shipment_freep) struct shipment *shipment = calloc(1, sizeof *shipment);
    if (!shipment)
        return error_no_memory(err);
    int r = 0;
    for (size_t i = 0; r == 0 && i < BLOB_VOLUMES_MAX; i++) {
        if (!put->volumes[i].name.text[0])
            continue;
        r = upload->notice.text[0] ? 0 : upload_begin(upload, upload->store, put->storage, upload->deadline, err);
        upload->is_repair = put->is_repair;
        if (r == 0)
            r = add_volume(upload, sealer, put, &put->volumes[i], shipment, err);
    }
    if (r == 0)
        r = bundle_write(upload, put->name, &shipment->contents, sealer, put->note, err);
    for (size_t i = 0; r == 0 && i < shipment->contents.count; i++)
        if (!volume_is_base(shipment->locals[i].name))
            local_write_mark(&shipment->locals[i], put->name, &shipment->contents.volumes[i].index, sealer);
    return r;
}

int blob_put(struct blob_store *store, const struct blob_put *put, struct deadline deadline, struct blob_tally *tally,
             struct error *err)
{
    if (put->note.size > BLOB_NOTE_MAX_BYTES)
        return error_refuse(err, ERROR_TOO_LARGE, "a record in the blob store has at most %zu MiB",
                            BLOB_NOTE_MAX_BYTES >> 20);
    CLEANUP(sealer_clear) struct sealer sealer;
    if (sealer_init(&sealer, put->is_template ? NULL : put->key) < 0)
        return error_no_memory(err);
    CLEANUP(upload_end) struct upload upload = { store, .deadline = deadline };
    int r = send_all(&upload, &sealer, put, err);
    if (r < 0 && upload.sent_bytes > 0)
        collector_expect(store);
    if (r == 0 && tally)
        *tally = (struct blob_tally){ upload.read_bytes, upload.changed_bytes, upload.sent_bytes };
    return r;
}

int bundle_open(struct blob_store *store, const char *name, const struct data_key *key, struct deadline deadline,
                struct bundle **out, struct error *err)
{
    CLEANUP(bundle_freep) struct bundle *bundle = calloc(1, sizeof *bundle);
    if (!bundle || sealer_init(&bundle->sealer, key) < 0)
        return error_no_memory(err);
    bundle->store = store;
    text_copy(bundle->name, sizeof bundle->name, name);
    int r = bundle_read(store, name, &bundle->sealer, &bundle->contents, &bundle->note, deadline, err);
    if (r == 0)
        *out = TAKE(bundle);
    return r;
}

void bundle_freep(struct bundle **bundle)
{
    if (!*bundle)
        return;
    struct buffer *note = &(*bundle)->note;
    if (note->size > 0)
        explicit_bzero(note->data, note->size);
    buffer_clear(note);
    sealer_clear(&(*bundle)->sealer);
    free(TAKE(*bundle));
}

struct span bundle_note(const struct bundle *bundle)
{
    return span_of(&bundle->note);
}
