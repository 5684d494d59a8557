#include "tests/unit/cli/scene.h"
#include "tests/unit/unit.h"

#define DIRECTORY (S_IFDIR | 0755)
#define REGULAR (S_IFREG | 0644)
#define SYMLINK (S_IFLNK | 0777)
#define HARDLINK 0
#define ARCHIVE(...) ((const struct crafted[]){ __VA_ARGS__, { 0 } })

static struct scene scene;

static int scene_setup(void **state)
{
    (void)state;
    scene_enter(&scene);
    return 0;
}

static int scene_teardown(void **state)
{
    (void)state;
    scene_leave(&scene);
    return 0;
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    return status;
}

static void assert_extracted(const struct crafted *entries)
{
    struct error err = { 0 };
    if (scene_extract(entries, false, &err) < 0)
        fail_msg("%s", err.message);
    assert_true(scene_is_intact(&scene));
}

static void assert_refused(const struct crafted *entries, const char *cause)
{
    for (int is_content = 0; is_content < 2; is_content++) {
        struct error err = { 0 };
        assert_true(scene_extract(entries, is_content, &err) < 0);
        assert_contains(err.message, cause);
        assert_true(scene_is_intact(&scene));
    }
}

static void an_honest_tree_arrives_whole(void **state)
{
    (void)state;
    assert_extracted(ARCHIVE({ "src/", DIRECTORY }, { "src/d/", S_IFDIR | 0750 }, { "src/d/f", S_IFREG | 0751 },
                             { "src/l", SYMLINK, "/etc/absent" }, { "src/h", HARDLINK, "src/d/f" }));
    char target[32] = "";
    assert_true(readlink("in/top/l", target, sizeof target - 1) > 0);
    assert_string_equal(target, "/etc/absent");
    assert_int_equal(status_of("in/top/d").st_mode, S_IFDIR | 0750);
    assert_int_equal(status_of("in/top/d").st_mtime, SCENE_TIME + 1);
    assert_int_equal(status_of("in/top/d/f").st_mode, S_IFREG | 0751);
    assert_int_equal(status_of("in/top/d/f").st_size, 4);
    assert_int_equal(status_of("in/top/h").st_ino, status_of("in/top/d/f").st_ino);
}

static void the_check_itself_sees_an_escape(void **state)
{
    (void)state;
    assert_true(scene_is_intact(&scene));
    assert_int_equal(mkdir("../escaped", 0700), 0);
    assert_false(scene_is_intact(&scene));
    assert_int_equal(rmdir("../escaped"), 0);
    assert_int_equal(chmod("in/top/old_twin", 0666), 0);
    assert_false(scene_is_intact(&scene));
}

static void paths_that_climb_or_are_absolute_are_refused(void **state)
{
    (void)state;
    char absolute[256];
    assert_int_equal(text_format(absolute, sizeof absolute, "%s/secret", scene.outside), 0);
    assert_refused(ARCHIVE({ "../x", REGULAR }), "\"..\"");
    assert_refused(ARCHIVE({ "src/../../outside/secret", REGULAR }), "\"..\"");
    assert_refused(ARCHIVE({ "src/a//..", DIRECTORY }), "\"..\"");
    assert_refused(ARCHIVE({ absolute, REGULAR }), "absolute");
    assert_refused(ARCHIVE({ "src/h", HARDLINK, absolute }), "absolute");
    assert_refused(ARCHIVE({ "src/h", HARDLINK, "src/../../outside/secret" }), "\"..\"");
}

static void nothing_passes_through_a_link(void **state)
{
    (void)state;
    assert_refused(ARCHIVE({ "src/l", SYMLINK, scene.outside }, { "src/l/new", REGULAR }), "symlink");
    assert_refused(ARCHIVE({ "src/l", SYMLINK, "../../outside" }, { "src/l/d/", DIRECTORY }), "symlink");
    assert_refused(ARCHIVE({ "src/old_link/secret", REGULAR }), "symlink");
    assert_refused(ARCHIVE({ "src/h", HARDLINK, "src/old_link/secret" }), "symlink");
}

static void a_top_that_is_a_link_leads_nowhere(void **state)
{
    (void)state;
    struct error err = { 0 };
    assert_int_equal(fs_remove_tree("in/top"), 0);
    assert_true(scene_extract(ARCHIVE({ "src", SYMLINK, "../outside" }, { "src/new", REGULAR }), false, &err) < 0);
    assert_true(scene_is_intact(&scene));
}

static void links_in_the_way_are_replaced(void **state)
{
    (void)state;
    assert_extracted(ARCHIVE({ "src/old_link/", S_IFDIR | 0777 }, { "src/old_link/secret", REGULAR },
                             { "src/l", SYMLINK, "../../outside/secret" }, { "src/l", REGULAR },
                             { "src/h", HARDLINK, "src/old_twin" }, { "src/old_twin", REGULAR }));
    assert_true(S_ISDIR(status_of("in/top/old_link").st_mode));
    assert_int_equal(status_of("in/top/l").st_mode, REGULAR);
    assert_int_equal(status_of("in/top/old_twin").st_size, 4);
}

/* A directory's mode and time are set at the very end. */
static void a_directory_swapped_for_a_link_changes_nothing_outside(void **state)
{
    (void)state;
    assert_extracted(ARCHIVE({ "src/d/", S_IFDIR | 0777 }, { "src/d", SYMLINK, scene.outside }));
}

static void a_second_top_lands_inside_the_first(void **state)
{
    (void)state;
    assert_extracted(ARCHIVE({ "src/", DIRECTORY }, { ".profile/x", REGULAR }));
    assert_int_equal(status_of("in/top/x").st_mode, REGULAR);
}

static void set_id_bits_and_special_files_do_not_arrive(void **state)
{
    (void)state;
    assert_extracted(ARCHIVE({ "src/u", S_IFREG | 06755 }, { "src/g/", S_IFDIR | 02755 }, { "src/c", S_IFCHR | 0666 },
                             { "src/b", S_IFBLK | 0666 }, { "src/p", S_IFIFO | 0666 }));
    assert_int_equal(status_of("in/top/u").st_mode, S_IFREG | 0755);
    assert_int_equal(access("in/top/c", F_OK), -1);
}

static void a_file_that_is_cut_short_is_not_left(void **state)
{
    (void)state;
    CLEANUP(closep) int fd = crafted_archive(ARCHIVE({ "src/f", REGULAR }));
    char bytes[4096];
    assert_true(pread(fd, bytes, sizeof bytes, 0) > 0);
    assert_int_equal(ftruncate(fd, (char *)memmem(bytes, sizeof bytes, "evil", 4) - bytes + 2), 0);

    struct error err = { 0 };
    assert_true(tar_extract(fd, &(struct place){ "in", "top" }, &(struct tally){ 0 }, &err) < 0);
    assert_int_equal(access("in/top/f", F_OK), -1);
}

#define IN_SCENE(test) cmocka_unit_test_setup_teardown(test, scene_setup, scene_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCENE(an_honest_tree_arrives_whole),
        IN_SCENE(the_check_itself_sees_an_escape),
        IN_SCENE(paths_that_climb_or_are_absolute_are_refused),
        IN_SCENE(nothing_passes_through_a_link),
        IN_SCENE(a_top_that_is_a_link_leads_nowhere),
        IN_SCENE(links_in_the_way_are_replaced),
        IN_SCENE(a_directory_swapped_for_a_link_changes_nothing_outside),
        IN_SCENE(a_second_top_lands_inside_the_first),
        IN_SCENE(set_id_bits_and_special_files_do_not_arrive),
        IN_SCENE(a_file_that_is_cut_short_is_not_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
