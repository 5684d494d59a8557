#include "cli/pool/backup_file.h"

#include "cli/client/field.h"
#include "lib/base64.h"
#include "lib/cleanup.h"

#define FORMAT 1
#define LINE_MAX_BYTES ((size_t)16 << 20)

/* Of the line less its end, so that a change of line ends does no harm. */
static void digest_extend(struct digest *digest, const char *line)
{
    struct digest both[] = { *digest, digest_of(line, strcspn(line, "\r\n")) };
    *digest = digest_of(both, sizeof both);
}

static int object_write(struct backup_writer *writer, json_t *object, struct error *err)
{
    json_auto_t *owned = object;
    CLEANUP(freep) char *line = json_dumps(owned, JSON_COMPACT);
    if (!line)
        return error_no_memory(err);
    digest_extend(&writer->digest, line);
    return fprintf(writer->file, "%s\n", line) < 0 ? error_errno(err, -errno, "cannot write the backup") : 0;
}

int backup_begin(struct backup_writer *writer, struct error *err)
{
    return object_write(writer,
                        json_pack("{si sI}", "berth_backup", FORMAT, "taken_at_ms", (json_int_t)clock_unix_ms()), err);
}

int backup_add(void *context, const char *key, ProtobufCBinaryData value, struct error *err)
{
    struct backup_writer *writer = context;
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (base64_encode(value.data, value.len, &text) < 0)
        return error_no_memory(err);
    writer->record_count++;
    return object_write(
        writer,
        json_pack("{ss ss ss}", "bucket", bucket_name_of(writer->bucket), "key", key, "value", (const char *)text.data),
        err);
}

int backup_end(struct backup_writer *writer, struct error *err)
{
    return object_write(writer, json_pack("{ss}", "digest", writer->digest.hex), err);
}

static int record_visit(const json_t *record, backup_visit_fn *visit, void *context, struct error *err)
{
    enum bucket_name bucket = 0;
    while (bucket < BUCKET_COUNT && !field_is(record, "bucket", bucket_name_of(bucket)))
        bucket++;
    const char *text = field_text(record, "value");
    CLEANUP(buffer_clear) struct buffer value = { 0 };
    if (bucket == BUCKET_COUNT || !*field_text(record, "key") || base64_decode(text, strlen(text), &value) < 0)
        return error_refuse(err, ERROR_INVALID, "it is not a record");
    return visit
               ? visit(context, bucket, field_text(record, "key"), (ProtobufCBinaryData){ value.size, value.data }, err)
               : 0;
}

int backup_read(FILE *file, backup_visit_fn *visit, void *context, struct error *err)
{
    CLEANUP(freep) char *line = malloc(LINE_MAX_BYTES);
    struct digest digest = { 0 };
    if (!line)
        return error_no_memory(err);
    for (size_t number = 1; fgets(line, LINE_MAX_BYTES, file); number++) {
        json_auto_t *object = json_loads(line, 0, NULL);
        uint64_t format = field_number(object, "berth_backup");
        if (number == 1 && format != FORMAT)
            return error_refuse(err, ERROR_INVALID, "it is %s", format ? "from a newer release" : "not a backup");
        if (number > 1 && json_object_get(object, "digest"))
            return field_is(object, "digest", digest.hex) ? 0 : error_refuse(err, ERROR_INVALID, "it has been altered");
        int r = number == 1 ? 0 : record_visit(object, visit, context, err);
        if (r < 0)
            return error_wrap(err, r, "line %zu", number);
        digest_extend(&digest, line);
    }
    return ferror(file) ? error_errno(err, -errno, "cannot read it")
                        : error_refuse(err, ERROR_INVALID, "it is cut short");
}
