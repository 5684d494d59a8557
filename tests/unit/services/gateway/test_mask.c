#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/gateway/proxy/inject.h"
#include "tests/unit/unit.h"

static void what_waits_says_nothing_of_the_secret(void **state)
{
    (void)state;
    CLEANUP(secrets_clear) struct secrets sent = { 0 };
    assert_int_equal(secrets_add(&sent, "hunter2"), 0);
    assert_int_equal(mask_undecided(&sent, (const uint8_t *)"say hunt", 8), 6);
    assert_int_equal(mask_undecided(&sent, (const uint8_t *)"say hunk", 8), 6);
    assert_int_equal(mask_undecided(&sent, (const uint8_t *)"event\n\n", 7), 0);
}

static void no_number_of_logins_pushes_a_secret_out(void **state)
{
    (void)state;
    CLEANUP(secrets_clear) struct secrets sent = { 0 };
    Bus__Grant grant = BUS__GRANT__INIT;
    grant.placeholder = "HOLDER";
    for (int user = 0; user < 200; user++) {
        char login[32];
        text_format(login, sizeof(login), "%d:HOLDER", user);
        CLEANUP(buffer_clear) struct buffer value = { 0 };
        CLEANUP(message_clear) struct message request = { 0 };
        assert_int_equal(buffer_printf(&value, "Basic "), 0);
        assert_int_equal(base64_encode(login, strlen(login), &value), 0);
        assert_int_equal(message_set(&request, "Authorization", (char *)value.data), 0);
        assert_int_equal(inject_apply(&grant, "hunter2", &request, NULL, &sent), 0);

        char *echo = request.fields[0].value;
        mask_apply(&sent, echo, strlen(echo));
        assert_contains(echo, "********");
    }
    assert_int_equal(sent.count, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_waits_says_nothing_of_the_secret),
        cmocka_unit_test(no_number_of_logins_pushes_a_secret_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
