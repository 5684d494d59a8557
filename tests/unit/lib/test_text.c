#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/error.h"
#include "lib/id.h"
#include "lib/text.h"
#include "tests/unit/unit.h"

static void durations_are_exact(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t ms;
    } good[] = {
        { "30s", 30000 },
        { "1.5m", 90000 },
        { "0.25s", 250 },
        { "0.0001s", 1 },
        { "0.1h", 360000 },
        { "1.000000000000000000000001s", 1001 },
        { "999999999d", UINT64_C(86399999913600000) },
    };
    uint64_t ms;
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(text_to_duration_ms(good[i].text, &ms), 0);
        assert_int_equal(ms, good[i].ms);
    }
    static const char *const bad[] = { "", "s", "5", "0s", "0.0m", "-1s", "1.s", ".5s", "5ms", "1 s", "1000000000s" };
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(text_to_duration_ms(bad[i], &ms), -EINVAL);
}

static void numbers_do_not_wrap(void **state)
{
    (void)state;
    uint64_t value;
    assert_int_equal(text_to_u64("18446744073709551615", UINT64_MAX, &value), 0);
    assert_true(value == UINT64_MAX);
    assert_int_equal(text_to_u64("18446744073709551616", UINT64_MAX, &value), -ERANGE);
    assert_int_equal(text_to_u64("11", 10, &value), -ERANGE);
    assert_int_equal(text_to_u64("-1", 10, &value), -EINVAL);
    assert_int_equal(text_to_u64("", 10, &value), -EINVAL);
}

static void escaping_leaves_only_text(void **state)
{
    (void)state;
    static const char hostile[] = "é\033[2J\n\xc2\x9b\xff\xed\xa0\x80\xc0\xaf";
    char out[128];
    assert_string_equal(text_escape(hostile, strlen(hostile), out, sizeof(out)),
                        "é\\x1b[2J\\x0a\\xc2\\x9b\\xff\\xed\\xa0\\x80\\xc0\\xaf");
    /* U+202E, U+2069, U+061C and U+2028, and then U+202F and U+200D, which only space and join. */
    static const char turned[] = "\xe2\x80\xae\xe2\x81\xa9\xd8\x9c\xe2\x80\xa8\xe2\x80\xaf\xe2\x80\x8d";
    assert_string_equal(text_escape(turned, strlen(turned), out, sizeof(out)),
                        "\\xe2\\x80\\xae\\xe2\\x81\\xa9\\xd8\\x9c\\xe2\\x80\\xa8\xe2\x80\xaf\xe2\x80\x8d");
    assert_string_equal(text_escape("aé", 3, out, 3), "a");
}

static void a_long_error_ends_on_a_whole_character(void **state)
{
    (void)state;
    struct error err = { 0 };
    int padding = (int)sizeof(err.message) - 3;
    assert_int_equal(error_set(&err, -EIO, "%*s€", padding, ""), -EIO);
    assert_int_equal(strlen(err.message), padding);
}

static void errors_gain_context_and_keep_their_kind(void **state)
{
    (void)state;
    struct error err = { 0 };
    int r = error_errno(&err, -ENOSPC, "cannot save");
    error_add_detail(&err, "reason", "full");
    assert_int_equal(error_wrap(&err, r, "suspend %d", 7), -ENOSPC);
    assert_string_equal(err.message, "suspend 7: cannot save: No space left on device");
    assert_int_equal(err.kind, ERROR_PRECONDITION);
    assert_string_equal(error_get_detail(&err, "reason"), "full");
}

static void ids_are_version_7_and_strict(void **state)
{
    (void)state;
    struct sandbox_id made = sandbox_id_new();
    struct sandbox_id parsed;
    assert_int_equal(sandbox_id_parse(made.text, &parsed), 0);
    assert_memory_equal(&made, &parsed, sizeof(made));
    assert_int_equal(made.text[strlen("sbx_xxxxxxxx-xxxx-")], '7');

    assert_int_equal(sandbox_id_parse("sbx_0190ABCD-0000-7000-8000-00000000000F", &parsed), 0);
    assert_string_equal(parsed.text, "sbx_0190abcd-0000-7000-8000-00000000000f");
    assert_int_equal(sandbox_id_parse(operation_id_new().text, &parsed), -EINVAL);
    assert_int_equal(sandbox_id_parse("sbx_0190abcd.0000-7000-8000-00000000000f", &parsed), -EINVAL);
    assert_int_equal(sandbox_id_parse("sbx_0190abcd-0000-7000-8000-00000000000>", &parsed), -EINVAL);
    assert_true(name_is_valid("host-1"));
    assert_false(name_is_valid("host.>"));
}

static void base64_takes_only_the_standard_form(void **state)
{
    (void)state;
    CLEANUP(buffer_clear) struct buffer out = { 0 };
    assert_int_equal(base64_decode("Zm9vYg==", 8, &out), 0);
    assert_int_equal(out.size, 4);
    assert_int_equal(base64_encode("fo", 2, &out), 0);
    assert_string_equal((char *)out.data, "foobZm8=");

    static const char *const bad[] = { "Zg", "Zg=A", "====", "Z===", " Zm9", "Zm9v\n\n\n\n", "Zm-_", "Zg==Zg==" };
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(base64_decode(bad[i], strlen(bad[i]), &out), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_exact),
        cmocka_unit_test(numbers_do_not_wrap),
        cmocka_unit_test(escaping_leaves_only_text),
        cmocka_unit_test(a_long_error_ends_on_a_whole_character),
        cmocka_unit_test(errors_gain_context_and_keep_their_kind),
        cmocka_unit_test(ids_are_version_7_and_strict),
        cmocka_unit_test(base64_takes_only_the_standard_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
