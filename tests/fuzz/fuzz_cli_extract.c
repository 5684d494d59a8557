/* Archives of links, files and directories whose names collide. They are built from a few words, because mutated
 * bytes would die at tar's checksum, and so that no path can lead out of the scene. */
#include "lib/reader.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/unit/cli/scene.h"

#define ENTRIES_MAX 8
#define ENTRY_BYTES 8
#define PICK(choices, byte) (choices)[(byte) % ARRAY_SIZE(choices)]

static void path_make(const uint8_t picks[3], char *out, size_t size)
{
    static const char *const names[] = { "/a", "/b", "", "/", "/.", "/..", "/old_link", "/old_twin", "/secret" };
    (void)text_format(out, size, "src%s%s%s", PICK(names, picks[0]), PICK(names, picks[1]), PICK(names, picks[2]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const mode_t modes[] = { S_IFDIR | 03777, S_IFREG | 06777, S_IFLNK | 0777, 0, S_IFCHR | 0666 };
    struct scene scene;
    scene_enter(&scene);
    const char *const link_targets[] = { ".", "..", "../..", "../../outside/secret", "a", scene.outside };

    struct crafted entries[ENTRIES_MAX + 1] = { 0 };
    char paths[ENTRIES_MAX][2][64];
    struct reader in = reader_of(data, size);
    struct span picks;
    for (size_t i = 0; i < ENTRIES_MAX && reader_span(&in, ENTRY_BYTES, &picks); i++) {
        mode_t mode = PICK(modes, picks.data[0]);
        path_make(picks.data + 1, paths[i][0], sizeof paths[i][0]);
        path_make(picks.data + 4, paths[i][1], sizeof paths[i][1]);
        entries[i] = (struct crafted){ paths[i][0], mode, mode ? PICK(link_targets, picks.data[7]) : paths[i][1] };
    }

    (void)scene_extract(entries, size % 2, &(struct error){ 0 });
    must(scene_is_intact(&scene));
    scene_leave(&scene);
    return 0;
}
