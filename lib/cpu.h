/* The host's processor, as /proc/cpuinfo describes it. */
#pragma once

#include <stdbool.h>

struct host_cpu {
    char model[96];
    bool can_virtualise; /* It shows vmx or svm. */
};

struct host_cpu host_cpu_read(void);
