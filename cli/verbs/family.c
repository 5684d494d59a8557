#include "cli/verbs/family.h"

#include "cli/client/field.h"
#include "lib/cleanup.h"

/* Deeper rows are indented no further. */
#define INDENT_LEVELS_MAX 32

struct family {
    json_t *known;    /* ID -> sandbox */
    json_t *children; /* ID -> its children, newest first */
    json_t *pending;  /* A stack of rows, each with the `stem` that goes before its children's branches. */
};

static void family_clear(struct family *family)
{
    json_decref(family->known);
    json_decref(family->children);
    json_decref(family->pending);
}

/* Takes the references to both texts. */
static int push(struct family *family, const json_t *sandbox, uint64_t depth, json_t *branch, json_t *stem)
{
    json_auto_t *row = json_copy((json_t *)sandbox);
    json_t *place = json_pack("{sI so so}", "depth", (json_int_t)depth, "branch", branch, "stem", stem);
    return json_object_update_new(row, place) < 0 ? -ENOMEM : json_array_append(family->pending, row);
}

static int push_root(struct family *family, const char *id)
{
    json_auto_t *deleted = json_pack("{ssss}", "id", id, "state", "deleted");
    const json_t *sandbox = json_object_get(family->known, id);
    return push(family, sandbox ? sandbox : deleted, 0, json_string(""), json_string(""));
}

static int push_children(struct family *family, const json_t *parent)
{
    const json_t *children = json_object_get(family->children, field_text(parent, "id"));
    const char *stem = field_text(parent, "stem");
    uint64_t depth = field_number(parent, "depth") + 1;
    for (size_t i = 0; i < json_array_size(children); i++) {
        bool is_last = i == 0;
        const char *more = is_last ? "   " : "│  ";
        if (push(family, json_array_get(children, i), depth, json_sprintf("%s%s", stem, is_last ? "└─ " : "├─ "),
                 json_sprintf("%s%s", stem, depth < INDENT_LEVELS_MAX ? more : "")) < 0)
            return -ENOMEM;
    }
    /* So the walk ends, even if the server's list has a cycle. */
    json_object_del(family->children, field_text(parent, "id"));
    return 0;
}

static int index_one(struct family *family, json_t *sandbox)
{
    const char *parent_id = field_text(sandbox, "parent_id");
    if (json_object_set(family->known, field_text(sandbox, "id"), sandbox) < 0)
        return -ENOMEM;
    if (!*parent_id)
        return 0;
    if (!json_object_get(family->children, parent_id))
        json_object_set_new(family->children, parent_id, json_array());
    return json_array_append(json_object_get(family->children, parent_id), sandbox);
}

static int push_if_root(struct family *family, const json_t *sandbox)
{
    const char *parent_id = field_text(sandbox, "parent_id");
    if (!*parent_id)
        return push_root(family, field_text(sandbox, "id"));
    /* A deleted parent comes where its newest child would. */
    bool is_newest = json_array_get(json_object_get(family->children, parent_id), 0) == sandbox;
    return is_newest && !json_object_get(family->known, parent_id) ? push_root(family, parent_id) : 0;
}

int family_arrange(const json_t *sandboxes, const char *root_id, json_t **out, struct error *err)
{
    CLEANUP(family_clear) struct family family = { json_object(), json_object(), json_array() };
    json_auto_t *rows = json_array();
    int r = rows ? 0 : -ENOMEM;
    for (size_t i = 0; r == 0 && i < json_array_size(sandboxes); i++)
        r = index_one(&family, json_array_get(sandboxes, i));
    if (r == 0 && root_id && !json_object_get(family.known, root_id) && !json_object_get(family.children, root_id))
        return error_refuse(err, ERROR_NOT_FOUND, "there is no sandbox %s", root_id);
    if (r == 0 && root_id)
        r = push_root(&family, root_id);
    for (size_t i = 0; r == 0 && !root_id && i < json_array_size(sandboxes); i++)
        r = push_if_root(&family, json_array_get(sandboxes, i));

    while (r == 0 && json_array_size(family.pending) > 0) {
        size_t top = json_array_size(family.pending) - 1;
        json_auto_t *row = json_incref(json_array_get(family.pending, top));
        json_array_remove(family.pending, top);
        r = push_children(&family, row);
        json_object_del(row, "stem");
        if (r == 0)
            r = json_array_append(rows, row);
    }
    if (r < 0)
        return error_no_memory(err);
    *out = TAKE(rows);
    return 0;
}
