/* Which releases of Firecracker Berth accepts, and how to get one. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>

#define FIRECRACKER_VERSION_SIZE 32
#define FIRECRACKER_RELEASE "v1.15.1"

/* Shell commands, one to a line. */
#define FIRECRACKER_INSTALL_COMMANDS                                                                                   \
    "  v=" FIRECRACKER_RELEASE "\n"                                                                                    \
    "  curl -fL https://github.com/firecracker-microvm/firecracker/releases/download/$v/firecracker-$v-x86_64.tgz"     \
    " | tar -xz\n"                                                                                                     \
    "  sudo install release-$v-x86_64/firecracker-$v-x86_64 /usr/local/bin/firecracker\n"                              \
    "  sudo install release-$v-x86_64/jailer-$v-x86_64 /usr/local/bin/jailer"

/* Takes what `firecracker --version` or `jailer --version` prints, and gives MAJOR.MINOR.PATCH. -EINVAL if it holds
 * no version, -ENOTSUP for a release that Berth does not accept. */
int firecracker_version_parse(const char *printed, char out[FIRECRACKER_VERSION_SIZE], struct error *err);

/* Whether the program needs a loader, which its jail will not have. */
bool firecracker_is_dynamic(const char *path);
