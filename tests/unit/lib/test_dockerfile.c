/* Dockerfiles, and the words, names and paths in them. */
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/context_path.h"
#include "lib/dockerfile/dockerfile.h"
#include "lib/image_name.h"
#include "lib/text.h"
#include "lib/word.h"
#include "tests/unit/unit.h"

/* The recipe as FROM;LINE KIND|WORD|WORD;..., or the error. */
static void assert_parsed(const char *text, const char *expected)
{
    struct error err = { 0 };
    json_auto_t *arguments = json_pack("{ss}", "GIVEN", "a'$b");
    CLEANUP(message_freep) Bus__Recipe *recipe = NULL;
    CLEANUP(buffer_clear) struct buffer shown = { 0 };
    int r = dockerfile_parse((struct span){ (const uint8_t *)text, strlen(text) }, arguments, &recipe, &err);
    buffer_printf(&shown, "%s", r < 0 ? err.message : recipe->from_image);
    for (size_t i = 0; r == 0 && i < recipe->n_steps; i++) {
        const Bus__Step *step = recipe->steps[i];
        buffer_printf(&shown, ";%s %s%s", step->label,
                      protobuf_c_enum_descriptor_get_value(&bus__step__kind__descriptor, (int)step->kind)->name,
                      step->is_argv ? "[]" : "");
        for (size_t j = 0; j < step->n_words; j++)
            buffer_printf(&shown, "|%s", step->words[j]);
    }
    assert_string_equal(shown.data, expected);
}

static void instructions_become_steps(void **state)
{
    (void)state;
    assert_parsed("\xef\xbb\xbf# c\r\nfrom a AS b\r\n  run x \\ \r\n\r\n # c\r\n  y\r\nEXPOSE 1", "a;3 RUN|x   y");
    assert_parsed("ARG A=1 GIVEN=2\nFROM i:$A\nARG A GIVEN UNSET B=$A",
                  "i:1;3 ARG|A|1;3 ARG|GIVEN|a\\'\\$b;3 ARG|B|$A");
    assert_parsed("FROM a\nENV A=\"b c\" D=\nENV OLD b c", "a;2 ENV|A|\"b c\"|D|;3 ENV|OLD|b c");
    assert_parsed("FROM a\nCMD [\"b\", \"c d\"]\nCMD [ -f x ]\nHEALTHCHECK NONE",
                  "a;2 CMD[]|b|c d;3 CMD|[ -f x ];4 READY");
    assert_parsed("FROM a\nCOPY --link [\"b c\", \"d\"]\nADD e f g/", "a;2 COPY|b c|d;3 COPY|e|f|g/");
    assert_parsed("FROM a\nRUN echo $((1 <<2)) '<<A' <<<b", "a;2 RUN|echo $((1 <<2)) '<<A' <<<b");
    assert_parsed("FROM a\nRUN <<A\n# b\nA\nRUN cat <<-B\n\tc\n\tB\nCOPY <<'C' /d\ne\nC",
                  "a;2 RUN|# b\n;5 RUN|cat <<-B\nc\nB;8 WRITE|C|e\n|/d");
}

static void a_fault_names_its_line(void **state)
{
    (void)state;
    assert_parsed("# nothing", "the Dockerfile has no FROM");
    assert_parsed("FROM a\n\xff", "Dockerfile line 2: it is not UTF-8 text");
    assert_parsed("FROM $UNSET", "Dockerfile line 1: FROM takes an image, and optionally AS and a name");
    assert_parsed("FROM a\nENV A=b c", "Dockerfile line 2: ENV takes NAME=VALUE, one or more");
    assert_parsed("FROM a\nCOPY b", "Dockerfile line 2: COPY takes one or more sources and a destination");
    assert_parsed("FROM a\nCOPY --owner=b c d", "Dockerfile line 2: COPY has no option --owner here");
    assert_parsed("FROM a\nRUN [1]", "Dockerfile line 2: RUN takes only strings in its array");
    assert_parsed("FROM a\nADD https://b.test/c d",
                  "Dockerfile line 2: a URL is not supported as a source: fetch it in a RUN");
}

static const char *look_up(const void *context, const char *name)
{
    (void)context;
    return strcmp(name, "A") == 0 ? "a '$A'" : strcmp(name, "EMPTY") == 0 ? "" : NULL;
}

static void words_expand_as_in_docker(void **state)
{
    (void)state;
    static const struct {
        const char *word, *quoted, *plain;
    } cases[] = {
        { "$A/${A}x$UNSET$", "a '$A'/a '$A'x$", "a '$A'/a '$A'x$" },
        { "'$EMPTY'\"\\\"$EMPTY\\n\"\\$A\\ ", "$EMPTY\"\\n$A ", "''\"\\\"\\n\"$A\\ " },
        { "${EMPTY:-1}${EMPTY-2}${EMPTY:+3}${EMPTY+4}${UNSET-${UNSET:-5}}", "145", "145" },
        { "${EMPTY?${UNSET?unseen}}.", ".", "." },
        { "${EMPTY:?say why}", "EMPTY is not set: say why", "EMPTY is not set: say why" },
        { "it's", "a closing ' is missing", "it's" },
        { "${A:-", "a closing } is missing", "a closing } is missing" },
    };
    for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
        struct error err = { 0 };
        CLEANUP(freep) char *word = NULL;
        int r = word_expand(cases[i / 2].word, i % 2 ? WORD_PLAIN : WORD_QUOTED, (struct word_scope){ look_up }, &word,
                            &err);
        assert_string_equal(r < 0 ? err.message : word, i % 2 ? cases[i / 2].plain : cases[i / 2].quoted);
    }
}

static void images_are_named_as_in_docker(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "debian", "registry-1.docker.io 443 library/debian latest" },
        { "docker.io/a/b:1.2", "registry-1.docker.io 443 a/b 1.2" },
        { "Hub.test:5000/a", "hub.test 5000 a latest" },
        { "http://198.51.100.7/a/b", "198.51.100.7 80 a/b latest" },
        { "a.test/b/../c", "" },
        { "a.test:0/b", "" },
        { "0x7f.1/b", "" },
        { "a:b?c", "" },
        { "a@sha256:00", "" },
        { "", "" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct image_name name;
        char shown[1024] = "";
        if (image_name_parse(cases[i][0], &name, &(struct error){ 0 }) == 0)
            text_format(shown, sizeof(shown), "%s %u %s %s", name.host, name.port, name.repository, name.reference);
        assert_string_equal(shown, cases[i][1]);
    }
}

static void patterns_match_a_path_or_what_is_above_it(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        { "", "a/b", "a/b" },   { "a", "a/b/c", "b/c" },     { "*.c", "a.c", "" },  { "*.c", "a/b.c", "no" },
        { "**/c", "c/d", "d" }, { "a/**/d", "a/b/c/d", "" }, { "a/**", "a", "no" }, { "a/**", "a/b/c", "c" },
        { "[id]", "[id]", "" }, { "a", "ab", "no" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *below = NULL;
        assert_string_equal(context_path_matches(cases[i][0], cases[i][1], &below) ? below : "no", cases[i][2]);
    }
    assert_false(context_link_escapes("etc/mtab", "../proc/self/mounts"));
    assert_false(context_link_escapes("a", "/etc/../b"));
    assert_true(context_link_escapes("a/b", "c/../../.."));
    assert_true(context_link_escapes("a/b", "/.."));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_become_steps),
        cmocka_unit_test(a_fault_names_its_line),
        cmocka_unit_test(words_expand_as_in_docker),
        cmocka_unit_test(images_are_named_as_in_docker),
        cmocka_unit_test(patterns_match_a_path_or_what_is_above_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
