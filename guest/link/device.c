#include "guest/link/device.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/text.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#define PORT_WAIT_MS 30000
#define PORT_RETRY_MS 2

bool serial_port_exists(void)
{
    CLEANUP(globfree) glob_t devices = { 0 };
    return glob("/sys/bus/virtio/drivers/virtio_console/virtio*", 0, NULL, &devices) == 0;
}

static int open_named_port(void)
{
    CLEANUP(globfree) glob_t ports = { 0 };
    if (glob("/sys/class/virtio-ports/*", 0, NULL, &ports) != 0)
        return -ENOENT;
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        char path[PATH_MAX];
        CLEANUP(freep) char *name = NULL;
        (void)text_format(path, sizeof(path), "%s/name", ports.gl_pathv[i]);
        if (fs_read(path, NAME_MAX, &name, NULL) < 0 || strcmp(name, GUEST_SERIAL_PORT_NAME "\n") != 0)
            continue;
        (void)text_format(path, sizeof(path), "/dev/%s", basename(ports.gl_pathv[i]));
        int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
        return fd < 0 ? -errno : fd;
    }
    return -ENOENT;
}

int serial_port_open(int *fd, struct error *err)
{
    /* The host announces its ports and their names some time after the driver has started. */
    struct deadline deadline = deadline_in(PORT_WAIT_MS);
    int r = open_named_port();
    while (r < 0 && !deadline_passed(deadline)) {
        deadline_sleep(deadline_in(PORT_RETRY_MS));
        r = open_named_port();
    }
    if (r < 0)
        return error_errno(err, r, "cannot open the serial port " GUEST_SERIAL_PORT_NAME);
    *fd = r;
    return 0;
}

int vsock_listen(int *fd, struct error *err)
{
    struct sockaddr_vm address = { .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = GUEST_VSOCK_PORT };
    CLEANUP(closep) int listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(listener, 8) < 0)
        return error_errno(err, -errno, "the VM has no serial port, and cannot listen on vsock");
    *fd = take_fd(&listener);
    return 0;
}

bool vsock_peer_is_host(int fd)
{
    struct sockaddr_vm address = { 0 };
    socklen_t size = sizeof(address);
    return getpeername(fd, (struct sockaddr *)&address, &size) == 0 && address.svm_cid == VMADDR_CID_HOST;
}
