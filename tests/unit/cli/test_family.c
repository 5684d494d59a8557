#include "cli/client/field.h"
#include "cli/verbs/family.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "tests/unit/unit.h"

/* `links` has a sandbox's letter and then its parent's, or a dash, for each sandbox, oldest first. */
static void assert_drawn(const char *links, const char *root_id, const char *expected)
{
    json_auto_t *sandboxes = json_array();
    for (; *links; links += 2)
        json_array_insert_new(sandboxes, 0,
                              json_pack("{ss# ss#}", "id", links, 1, "parent_id", links + 1, links[1] != '-'));
    struct error err = { 0 };
    json_auto_t *rows = NULL;
    assert_int_equal(family_arrange(sandboxes, root_id, &rows, &err), 0);

    CLEANUP(buffer_clear) struct buffer text = { 0 };
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        buffer_printf(&text, "%s%s%s\n", field_text(row, "branch"), field_text(row, "id"),
                      field_is(row, "state", "deleted") ? "?" : "");
    }
    buffer_append(&text, "", 1);
    assert_string_equal((const char *)text.data, expected);
}

static void children_come_under_their_parents(void **state)
{
    (void)state;
    assert_drawn("a-bacadbe-fc", NULL, "a\n├─ b\n│  └─ d\n└─ c\n   └─ f\ne\n");
    assert_drawn("a-bacadbe-fc", "b", "b\n└─ d\n");
    assert_drawn("", NULL, "");
}

static void a_deleted_parent_keeps_its_children_together(void **state)
{
    (void)state;
    assert_drawn("bacad-", NULL, "a?\n├─ b\n└─ c\nd\n");
    assert_drawn("bad-", "a", "a?\n└─ b\n");
}

static void a_cycle_ends(void **state)
{
    (void)state;
    assert_drawn("abba", "a", "a\n└─ b\n   └─ a\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(children_come_under_their_parents),
        cmocka_unit_test(a_deleted_parent_keeps_its_children_together),
        cmocka_unit_test(a_cycle_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
