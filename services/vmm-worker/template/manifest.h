/* What made a saved image, kept in it as JSON. No VMM checks this itself before it runs the guest. */
#pragma once

#include "lib/cpu.h"
#include "lib/digest.h"
#include "services/vmm-worker/driver/driver.h"

#define MANIFEST_FILE "manifest.json"
#define MANIFEST_FORMAT 1
#define MANIFEST_HASH_SIZE (2 * DIGEST_BYTES + 1)

struct machine_size {
    unsigned vcpus;
    unsigned memory_mib;
    unsigned disk_mib;
};

struct manifest {
    char driver[16];
    char accel[16];
    char vmm_version[64];
    char cpu_model[96];
    struct machine_size size;
    char state_sha256[MANIFEST_HASH_SIZE];
    char template_key[MANIFEST_HASH_SIZE]; /* Empty unless the image is a template. */
};

bool machine_size_equals(struct machine_size a, struct machine_size b);

/* Of a VM that this host would start now. */
struct manifest manifest_of_host(const struct driver *driver, const struct host_cpu *cpu, struct machine_size size);

/* Of the MAJOR.MINOR at its start. */
size_t version_series_length(const char *version);

/* Two manifests give the same text just when manifest_check_host() accepts one for the other. */
#define COMPATIBILITY_SIZE 256
void manifest_compatibility(const struct manifest *manifest, char out[COMPATIBILITY_SIZE]);

/* These refuse with ERROR_PRECONDITION, and name what is wrong. */
int manifest_parse(const char *text, size_t size, struct manifest *out, struct error *err);
int manifest_read(const char *directory, struct manifest *out, struct error *err);
int manifest_check_host(const struct manifest *manifest, const struct manifest *host, struct error *err);

/* Reads an image's manifest, and holds it against the host and the image's files. */
int manifest_check_image(const char *image_dir, const struct manifest *host, struct manifest *out, struct error *err);

int manifest_write(const struct manifest *manifest, const char *directory, struct error *err);

/* Records the image's files in the manifest, and writes it there. */
int manifest_seal(struct manifest *manifest, const char *image_dir, struct error *err);
