/* What berth-unpack reads beside an image's documents: a layer's entries, curl's report, and an owner's name. */
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"
#include "unpack/account.h"
#include "unpack/fetch.h"
#include "unpack/tar.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>

/* A compressed input can hold any number. */
#define ENTRIES_MAX 64

static bool stays_inside(const char *name)
{
    CLEANUP(freep) char *copy = strdup(name);
    for (char *rest = copy; rest;)
        if (strcmp(strsep(&rest, "/"), "..") == 0)
            return false;
    return name[0] != '/';
}

static void check_entries(int fd)
{
    struct error err = { 0 };
    CLEANUP(tar_freep) struct tar *tar = NULL;
    if (tar_open(fd, NULL, &tar, &err) < 0)
        return;
    for (unsigned i = 0; i < ENTRIES_MAX && tar_next(tar, &err) > 0; i++)
        assert(stays_inside(tar->name) && stays_inside(tar->link));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(fetch_clear) struct fetch fetch = FETCH_INIT;
    fetch.report_fd = memfd_create("input", MFD_CLOEXEC);
    assert(pwrite(fetch.report_fd, data, size, 0) == (ssize_t)size);
    check_entries(fetch.report_fd);
    if (fetch_finish(&fetch, &err) == 0)
        assert(fetch.status <= 999 && !strchr(fetch.challenge, '\n'));

    CLEANUP(freep) char *text = strndup((const char *)data, size);
    struct owner owner;
    /* To chown(), -1 would mean no change. */
    if (owner_find(text, &owner, &err) == 0)
        assert(owner.uid != (uid_t)-1 && owner.gid != (gid_t)-1);
    return 0;
}
