#include "guest/system/etc.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/log.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define HOSTS_PATH "/etc/hosts"
#define HOSTS_MAX_BYTES ((size_t)1024 * 1024)
#define HOSTS_DEFAULT "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
#define HOSTS_MARK "\t# this sandbox"

static int overwrite(const char *path, const char *text)
{
    struct stat old = { 0 };
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode) && unlink(path) < 0)
        return -errno;
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644);
    if (fd < 0)
        return -errno;
    size_t size = strlen(text);
    int r = fd_write_all(fd, text, size, deadline_in(0));
    if (r >= 0 && old.st_size > (off_t)size && ftruncate(fd, (off_t)size) < 0)
        return -errno;
    return r;
}

void etc_write(const char *path, const char *text)
{
    int r = overwrite(path, text);
    if (r < 0)
        log_warn("cannot write %s: %s", path, strerror(-r));
}

char *hosts_with_name(const char *hosts, const char *hostname)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    for (const char *line = *hosts ? hosts : HOSTS_DEFAULT; *line;) {
        size_t length = strcspn(line, "\n");
        if (!memmem(line, length, HOSTS_MARK, strlen(HOSTS_MARK)) &&
            buffer_printf(&text, "%.*s\n", (int)length, line) < 0)
            return NULL;
        line += length + (line[length] == '\n');
    }
    if (buffer_printf(&text, "127.0.1.1\t%s" HOSTS_MARK "\n", hostname) < 0)
        return NULL;
    return strndup((const char *)text.data, text.size);
}

void etc_set_host(const char *hostname)
{
    CLEANUP(freep) char *old = NULL;
    struct stat status;
    if (stat(HOSTS_PATH, &status) == 0 && S_ISREG(status.st_mode)) {
        int r = fs_read(HOSTS_PATH, HOSTS_MAX_BYTES, &old, NULL);
        if (r < 0) {
            log_warn("cannot read " HOSTS_PATH ": %s", strerror(-r));
            return;
        }
    }
    CLEANUP(freep) char *text = hosts_with_name(old ? old : "", hostname);
    if (text)
        etc_write(HOSTS_PATH, text);
}
