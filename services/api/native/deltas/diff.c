/* GET $S/diff. The worker keeps the whole list, and a cursor names that list and an offset in it. */
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/random.h"
#include "lib/text.h"
#include "proto/inspect.pb-c.h"
#include "services/api/core/worker.h"
#include "services/api/json/field.h"
#include "services/api/native/deltas/change.h"
#include "services/api/native/deltas/deltas.h"
#include "services/api/native/deltas/query.h"
#include "services/api/native/page.h"

#include <inttypes.h>
#include <string.h>

static int read_query(const struct request *request, Bus__DiffRequest *diff, struct error *err)
{
    int r = query_snapshot(request, "from", NULL, &diff->from, err);
    if (r >= 0)
        r = query_snapshot(request, "to", "", &diff->to, err);
    if (r >= 0)
        r = query_path(request, "/", &diff->path, err);
    if (r >= 0 && !change_path_is_absolute((struct span){ (const uint8_t *)diff->path, strlen(diff->path) }))
        return field_refuse(err, "path", "must start with a slash, and have no \"..\"");
    return r;
}

/* A cursor serves only the question that it came from. */
static int name_list(const Bus__DiffRequest *diff, struct digest *out, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData question = { 0 };
    if (message_pack(&diff->base, &question) < 0)
        return error_no_memory(err);
    *out = digest_of(question.data, question.len);
    return 0;
}

static int find_start(const struct page *page, Bus__DiffRequest *diff, struct error *err)
{
    diff->offset = page->after.number;
    diff->id = random_u64();
    if (diff->offset > 0 && text_to_u64(page->after.id, UINT64_MAX, &diff->id) < 0)
        return field_refuse(err, "cursor", "is not a next_cursor of this list");
    return 0;
}

/* Takes the changes of one part, and moves the offset past them. Returns 1 if the list goes on. */
static int take_part(const Bus__DiffPart *part, size_t limit, json_t *data, uint64_t *offset, struct error *err)
{
    struct reader list = reader_of(part->list.data, part->list.len);
    while (list.left > 0 && json_array_size(data) < limit) {
        json_t *change = NULL;
        int r = change_read(&list, &change, err);
        if (r == -EAGAIN && part->more && list.left < part->list.len)
            break;
        if (r == -EAGAIN)
            return error_refuse(err, ERROR_PRECONDITION, "the helper VM sent a list that is cut short");
        if (r < 0)
            return r;
        if (json_array_append_new(data, change) < 0)
            return error_no_memory(err);
    }
    *offset += part->list.len - list.left;
    return part->more || list.left > 0;
}

static int reply_page(struct request *request, struct sandbox_ref *sandbox, const struct page *page,
                      Bus__DiffRequest *diff, struct error *err)
{
    json_auto_t *data = json_array();
    int r = data ? 1 : error_no_memory(err);
    while (r > 0 && json_array_size(data) < page->limit) {
        CLEANUP(message_freep) Bus__DiffPart *part = NULL;
        r = worker_call(sandbox, "diff", &diff->base, &bus__diff_part__descriptor, &part, deadline_in(DELTAS_CALL_MS),
                        err);
        if (r >= 0)
            r = take_part(part, page->limit, data, &diff->offset, err);
    }
    if (r < 0)
        return r;

    struct page_position next = { .number = diff->offset };
    (void)text_format(next.id, sizeof(next.id), "%" PRIu64, diff->id);
    return page_reply(request, page, TAKE(data), r > 0 ? &next : NULL, err);
}

int handle_diff(struct request *request, struct error *err)
{
    Bus__DiffRequest diff = BUS__DIFF_REQUEST__INIT;
    struct digest list;
    struct page page;
    struct sandbox_ref sandbox;
    int r = read_query(request, &diff, err);
    if (r >= 0)
        r = name_list(&diff, &list, err);
    if (r >= 0)
        r = page_parse(request, list.hex, &page, err);
    if (r >= 0)
        r = find_start(&page, &diff, err);
    if (r >= 0)
        r = request_sandbox(request, &sandbox, err);
    return r < 0 ? r : reply_page(request, &sandbox, &page, &diff, err);
}
