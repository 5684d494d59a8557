#include "lib/cpu.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

struct host_cpu host_cpu_read(void)
{
    struct host_cpu cpu = { .model = "unknown" };
    CLEANUP(fclosep) FILE *file = fopen("/proc/cpuinfo", "re");
    CLEANUP(freep) char *line = NULL;
    size_t capacity = 0;

    /* A blank line ends the first processor's entry. */
    while (file && getline(&line, &capacity, file) > 1) {
        const char *value = strstr(line, ": ");
        line[strcspn(line, "\n")] = '\0';
        if (value && text_after(line, "model name"))
            text_copy(cpu.model, sizeof cpu.model, value + 2);
        if (value && text_after(line, "flags"))
            cpu.can_virtualise = strstr(value, " vmx ") || strstr(value, " svm ");
    }
    return cpu;
}
