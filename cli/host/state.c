#include "cli/host/state.h"

#include "cli/host/mounts.h"
#include "cli/host/pool.h"
#include "cli/host/unit.h"
#include "lib/cleanup.h"
#include "lib/fs.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/file.h>
#include <sys/stat.h>

bool state_exists(const struct site *site)
{
    return access(site_path(site, "state").text, F_OK) == 0;
}

int state_lock(const struct site *site, int *fd, struct error *err)
{
    struct path path = site_path(site, "state");
    (void)mkdir(path.text, 0700);
    CLEANUP(closep) int dir = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_errno(err, -errno, "cannot open %s", path.text);
    if (flock(dir, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, -errno, "%s is already up under another name: see `ls -l /run/berth/*/dir`", site->dir);
    *fd = take_fd(&dir);
    return 0;
}

/* A site's users change with its number. The top comes last, so that an interrupted change is made again. */
static int tree_give(char *path, uid_t uid)
{
    struct stat status;
    if (stat(path, &status) == 0 && status.st_uid == uid)
        return 0;

    FTS *tree = fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!tree)
        return -errno;
    int r = 0;
    for (const FTSENT *entry; r == 0 && (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D && lchown(entry->fts_path, uid, uid) < 0)
            r = -errno;
    fts_close(tree);
    return r;
}

static int unit_state_mount(const struct site *site, enum unit_id unit, struct error *err)
{
    struct path source = site_path(site, "state/%s", units[unit].state);
    int r = fs_make_directories(source.text, 0700);
    if (r == 0)
        r = tree_give(source.text, unit_uid(site, unit));
    if (r < 0)
        return error_errno(err, r, "cannot prepare %s", source.text);
    return mounts_bind(source.text, site_run_path(site, "state/%s", units[unit].state).text, err);
}

int state_mount(const struct site *site, uint64_t pool_mib, struct error *err)
{
    int r = 0;
    for (enum unit_id unit = 0; r == 0 && unit < UNIT_COUNT; unit++)
        if (units[unit].state)
            r = unit_state_mount(site, unit, err);
    return r < 0 ? r : pool_mount(site, pool_mib, err);
}
