/* This process stands in for QEMU. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "services/vmm-worker/driver/qemu_memory.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define PAGE ((size_t)4096)
#define PAGES ((size_t)1280) /* Several batches. */
#define SIZE (PAGES * PAGE)

static void fill_file(int fd, char byte)
{
    static char content[SIZE];
    memset(content, byte, SIZE);
    assert_int_equal(pwrite(fd, content, SIZE, 0), SIZE);
}

static char *save(const char *memory, const char *path)
{
    struct error err = { 0 };
    struct guest_memory guest = { getpid(), (uintptr_t)memory, SIZE };
    assert_int_equal(guest_memory_save(guest, path, path, deadline_in(60000), &err), 0);

    char *saved = NULL;
    size_t size = 0;
    assert_int_equal(fs_read(path, SIZE, &saved, &size), 0);
    assert_int_equal(size, SIZE);
    return saved;
}

static void only_written_pages_are_saved(void **state)
{
    (void)state;
    char path[] = "/tmp/berth-memory-XXXXXX";
    CLEANUP(closep) int target = mkstemp(path);
    CLEANUP(closep) int mapped = memfd_create("template", 0);
    fill_file(mapped, 't');
    fill_file(target, '-');

    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, mapped, 0);
    unsigned seed = 1;
    for (size_t page = 0; page < PAGES; page++) {
        assert_int_equal(memory[page * PAGE], 't');
        if (rand_r(&seed) % 3 == 0 || page == PAGES - 1)
            memset(memory + page * PAGE, page % 2 ? 'w' : 0, PAGE);
    }

    CLEANUP(freep) char *saved = save(memory, path);
    for (size_t at = 0; at < SIZE; at += PAGE / 2)
        assert_int_equal(saved[at], memory[at] == 't' ? '-' : memory[at]);
    munmap(memory, SIZE);
    unlink(path);
}

static void zero_pages_of_a_booted_guest_stay_holes(void **state)
{
    (void)state;
    char path[] = "/tmp/berth-memory-XXXXXX";
    close(mkstemp(path));
    unlink(path);
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(memory, 0, SIZE);
    memory[700 * PAGE - 1] = 'x';

    CLEANUP(freep) char *saved = save(memory, path);
    struct stat status;
    assert_memory_equal(saved, memory, SIZE);
    assert_int_equal(stat(path, &status), 0);
    assert_true((size_t)status.st_blocks * 512 < SIZE / 10);
    munmap(memory, SIZE);
    unlink(path);
}

static void a_page_that_the_file_has_is_not_written_again(void **state)
{
    (void)state;
    char path[] = "/tmp/berth-memory-XXXXXX";
    close(mkstemp(path));
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(memory, 'w', SIZE);
    free(save(memory, path));

    /* Against the first save as its basis, an empty file gets only what has changed since. */
    char next[] = "/tmp/berth-memory-XXXXXX";
    CLEANUP(closep) int changes = mkstemp(next);
    struct error err = { 0 };
    memory[300 * PAGE] = 0;
    struct guest_memory guest = { getpid(), (uintptr_t)memory, SIZE };
    assert_int_equal(guest_memory_save(guest, next, path, deadline_in(60000), &err), 0);
    assert_int_equal(lseek(changes, 0, SEEK_DATA), 300 * PAGE);
    assert_int_equal(lseek(changes, 300 * PAGE, SEEK_HOLE), 301 * PAGE);
    munmap(memory, SIZE);
    unlink(path);
    unlink(next);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_written_pages_are_saved),
        cmocka_unit_test(a_page_that_the_file_has_is_not_written_again),
        cmocka_unit_test(zero_pages_of_a_booted_guest_stay_holes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
