/* Takes the place of free() and realloc() in a program and in all of its libraries, and wipes each block that is given
 * back. A secret is copied by the JSON parser, by protobuf-c, by the bus's client and by curl, and most of those copies
 * have no other hook. The Makefile links it into the programs of the host; a sanitizer has an allocator of its own. */
#include "lib/sanitizer.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#if !IS_SANITIZED

static void (*allocator_free)(void *block);

static void allocator_find(void)
{
    allocator_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
}

/* Before the constructors of libraries, which already free memory. */
__attribute__((used, section(".preinit_array"))) static void (*const at_start)(void) = allocator_find;

void free(void *block)
{
    if (!block || !allocator_free)
        return;
    explicit_bzero(block, malloc_usable_size(block));
    allocator_free(block);
}

/* The allocator's own would leave the old bytes behind whenever it moved a block or cut it short. */
void *realloc(void *block, size_t size)
{
    if (!block)
        return malloc(size);
    size_t held = malloc_usable_size(block);
    if (size <= held && size > held / 2)
        return block;

    /* The slack keeps the copying linear for a block that grows by small steps. */
    void *moved = size > 0 ? malloc(size > held ? MAX(size, held + held / 4) : size) : NULL;
    if (moved)
        memcpy(moved, block, MIN(size, held));
    if (moved || size == 0)
        free(block);
    return moved;
}

#endif
