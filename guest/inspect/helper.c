#include "guest/inspect/helper.h"

#include "guest/files/calls.h"
#include "guest/inspect/drive.h"
#include "guest/inspect/tree.h"
#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/helper_link.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>

static struct drive drives[2];
static struct buffer changes;

bool helper_is_wanted(void)
{
    return getenv(HELPER_VARIABLE);
}

int helper_boot(struct error *err)
{
    /* The kernel looks for modprobe and its like under the root that it shares with PID 1. */
    if (unshare(CLONE_FS) < 0)
        return error_errno(err, -errno, "cannot take a root of its own");
    if (mkdir("/sys", 0755) < 0 || mount("sysfs", "/sys", "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err, -errno, "cannot mount /sys");
    return 0;
}

static int check_mounted(uint32_t number, struct error *err)
{
    if (number >= ARRAY_SIZE(drives) || !drives[number].is_mounted)
        return error_set(err, -EINVAL, "drive %u is not mounted", number);
    return 0;
}

static int mount_drive(const Helper__Mount *request, struct error *err)
{
    if (request->drive >= ARRAY_SIZE(drives))
        return error_set(err, -EINVAL, "there is no drive %u", request->drive);
    return drive_mount(request->drive, &drives[request->drive], err);
}

static int enter_drive(const Helper__Enter *request, struct error *err)
{
    int r = check_mounted(request->drive, err);
    if (r == 0 && (fchdir(drives[request->drive].root) < 0 || chroot(".") < 0))
        return error_errno(err, -errno, "cannot enter the file system");
    return r;
}

static int compare_drives(const Helper__Compare *request, struct error *err)
{
    struct pair pair = { &drives[0], &drives[1], { request->changed, request->n_changed / 2 } };
    int r = check_mounted(0, err);
    if (r == 0)
        r = check_mounted(1, err);
    if (r == 0)
        r = tree_compare(&pair, request->path, &changes, err);
    return r < 0 ? r : drives_check_sound(err);
}

static struct span part_of_changes(uint64_t offset)
{
    struct reader list = reader_of(changes.data, changes.size);
    struct span part = { 0 };
    if (reader_skip(&list, offset))
        reader_span(&list, MIN(list.left, GUEST_CHUNK_BYTES), &part);
    return part;
}

/* These block the loop: a helper has one caller, which waits for each. */
static int serve_helper(struct call *call, struct error *err)
{
    const Helper__Call *request = call->request->helper;
    struct span data = { 0 };
    int r = 0;
    switch (request->call_case) {
    case HELPER__CALL__CALL_MOUNT:
        r = mount_drive(request->mount, err);
        break;
    case HELPER__CALL__CALL_ENTER:
        r = enter_drive(request->enter, err);
        break;
    case HELPER__CALL__CALL_COMPARE:
        r = compare_drives(request->compare, err);
        break;
    case HELPER__CALL__CALL_READ_CHANGES:
        data = part_of_changes(request->read_changes->offset);
        break;
    default:
        r = error_set(err, -EOPNOTSUPP, "a helper VM does not serve this call");
    }
    if (r == 0)
        call_reply(call, &(Guest__Reply)GUEST__REPLY__INIT, &data, data.size ? 1 : 0);
    return r;
}

static call_handler *const handlers[] = {
    [GUEST__REQUEST__CALL_FILE_OPEN] = serve_file_open,
    [GUEST__REQUEST__CALL_FILE_READ] = serve_file_read,
    [GUEST__REQUEST__CALL_FILE_CLOSE] = serve_file_close,
    [GUEST__REQUEST__CALL_HELPER] = serve_helper,
};

void helper_dispatch(const struct frame *frame)
{
    call_dispatch(frame, handlers, ARRAY_SIZE(handlers), "a helper VM does not serve this call");
}
