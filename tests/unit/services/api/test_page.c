#include "services/api/native/page.h"
#include "tests/unit/unit.h"

#include <regex.h>

static const struct page_position positions[] = {
    { 0, "" },
    { 7, "" },
    { 1766643071000, "sbx_0193f6a2-7c1e-7000-8000-0123456789ab" },
    { INT64_MAX, "a.b_c-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa" },
};

static void a_cursor_has_the_documented_form_and_comes_back(void **state)
{
    (void)state;
    regex_t form;
    assert_int_equal(regcomp(&form, "^pc1_[A-Za-z0-9_-]+\\.[A-Za-z0-9_-]+$", REG_EXTENDED), 0);
    for (size_t i = 0; i < sizeof(positions) / sizeof(*positions); i++) {
        char cursor[PAGE_CURSOR_SIZE];
        page_cursor_format("sandboxes", &positions[i], cursor);
        assert_int_equal(regexec(&form, cursor, 0, NULL, 0), 0);

        struct page_position back;
        assert_int_equal(page_cursor_parse("sandboxes", cursor, &back), 0);
        assert_int_equal(back.number, positions[i].number);
        assert_string_equal(back.id, positions[i].id);
        assert_int_equal(page_cursor_parse("processes", cursor, &back), -EINVAL);
    }
    regfree(&form);
}

static void any_damage_is_refused(void **state)
{
    (void)state;
    char cursor[PAGE_CURSOR_SIZE];
    page_cursor_format("sandboxes", &positions[2], cursor);
    struct page_position back;
    for (size_t i = 0; cursor[i]; i++) {
        char kept = cursor[i];
        cursor[i] = kept == '1' ? '2' : '1';
        assert_int_equal(page_cursor_parse("sandboxes", cursor, &back), -EINVAL);
        cursor[i] = '\0';
        assert_int_equal(page_cursor_parse("sandboxes", cursor, &back), -EINVAL);
        cursor[i] = kept;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cursor_has_the_documented_form_and_comes_back),
        cmocka_unit_test(any_damage_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
