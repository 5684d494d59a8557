#include "lib/cleanup.h"
#include "lib/labels.h"
#include "tests/unit/unit.h"

#include <string.h>

static void blanks_are_dropped(void **state)
{
    (void)state;
    struct labels labels;
    struct error err = { 0 };
    assert_int_equal(labels_parse(" zone = east,zone2=b ", &labels, &err), 0);
    assert_int_equal(labels.count, 2);
    assert_string_equal(labels.texts[0], "zone=east");
    assert_string_equal(labels.texts[1], "zone2=b");
    assert_int_equal(labels_parse(" ", &labels, &err), 0);
    assert_int_equal(labels.count, 0);
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "zone", "KEY=VALUE" },
        { "a=b,", "KEY=VALUE" },
        { "a=b=c", "a=b=c" },
        { "a=b c", "a=b c" },
        { "a=1,a=2", "a is given twice" },
        { "a=1,b=1,c=1,d=1,e=1,f=1,g=1,h=1,i=1,j=1,k=1,l=1,m=1,n=1,o=1,p=1,q=1", "at most 16" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err = { 0 };
        assert_int_equal(labels_check(cases[i][0], &err), -EINVAL);
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(blanks_are_dropped), cmocka_unit_test(each_mistake_is_named) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
