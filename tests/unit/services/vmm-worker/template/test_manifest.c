#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/template/manifest.h"
#include "tests/unit/unit.h"

static const struct manifest host = { "qemu", "tcg", "7.2.15", "A CPU", { 1, 2, 512 } };
static char image[32];

static const char *part(const char *name)
{
    static char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", image, name);
    return path;
}

static void put(const char *name, const char *text)
{
    assert_int_equal(fs_replace(part(name), text, strlen(text), 0644), 0);
}

static int make_image(void **state)
{
    (void)state;
    struct manifest manifest = host;
    struct error err = { 0 };
    text_copy(image, sizeof image, "/tmp/berth-image-XXXXXX");
    assert_non_null(mkdtemp(image));
    put(IMAGE_STATE_FILE, "the devices");
    put(IMAGE_MEMORY_FILE, "");
    assert_int_equal(truncate(part(IMAGE_MEMORY_FILE), 2 << 20), 0);
    return manifest_seal(&manifest, image, &err);
}

static int remove_image(void **state)
{
    (void)state;
    return fs_remove_tree(image);
}

static void assert_refused(const struct manifest *here, const char *why)
{
    struct manifest manifest;
    struct error err = { 0 };
    assert_true(manifest_check_image(image, here, &manifest, &err) < 0);
    assert_int_equal(err.kind, ERROR_PRECONDITION);
    assert_contains(err.message, why);
}

static void an_image_outlasts_a_patch_release(void **state)
{
    (void)state;
    struct manifest patched = { "qemu", "tcg", "7.2.16", "A CPU" };
    struct manifest manifest;
    struct error err = { 0 };
    assert_int_equal(manifest_check_image(image, &patched, &manifest, &err), 0);
    assert_string_equal(manifest.vmm_version, "7.2.15");
    assert_true(machine_size_equals(manifest.size, host.size));
}

static void another_host_is_told_what_differs(void **state)
{
    (void)state;
    assert_refused(&(struct manifest){ "firecracker", "kvm", "1.15.1", "A CPU" }, "driver \"qemu\"");
    assert_refused(&(struct manifest){ "qemu", "kvm", "7.2.15", "A CPU" }, "accel \"tcg\"");
    assert_refused(&(struct manifest){ "qemu", "tcg", "7.20.0", "A CPU" }, "VMM version \"7.2.15\"");
    assert_refused(&(struct manifest){ "qemu", "tcg", "8.2.15", "A CPU" }, "this host has \"8.2.15\"");
    assert_refused(&(struct manifest){ "qemu", "tcg", "7.2.15", "B CPU" }, "CPU model \"A CPU\"");
}

static void each_damaged_file_is_named(void **state)
{
    (void)state;
    put(IMAGE_STATE_FILE, "the dev");
    assert_refused(&host, "state file is truncated");
    assert_int_equal(unlink(part(IMAGE_STATE_FILE)), 0);
    assert_refused(&host, "state file is missing");
    assert_int_equal(truncate(part(IMAGE_MEMORY_FILE), 4096), 0);
    assert_refused(&host, "memory file is truncated or damaged: 4096 bytes, not 2097152");

    put(MANIFEST_FILE, "{\"format\": 1, \"driver\": 7}");
    assert_refused(&host, "no valid driver");
    put(MANIFEST_FILE, "{\"format\": 2}");
    assert_refused(&host, "format 2");
    put(MANIFEST_FILE, "{\"format\": 1, \"dri");
    assert_refused(&host, "manifest is damaged");
    assert_int_equal(unlink(part(MANIFEST_FILE)), 0);
    assert_refused(&host, "manifest.json file is missing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_image_outlasts_a_patch_release, make_image, remove_image),
        cmocka_unit_test_setup_teardown(another_host_is_told_what_differs, make_image, remove_image),
        cmocka_unit_test_setup_teardown(each_damaged_file_is_named, make_image, remove_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
