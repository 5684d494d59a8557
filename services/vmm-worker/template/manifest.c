#include "services/vmm-worker/template/manifest.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <jansson.h>
#include <string.h>
#include <sys/stat.h>

#define MANIFEST_MAX_BYTES 4096
#define STATE_MAX_BYTES ((size_t)16 << 20)

#define TEXT_FIELD(name)                                                                                               \
    {                                                                                                                  \
#name, offsetof(struct manifest, name), sizeof((struct manifest *)NULL)->name                                  \
    }
#define SIZE_FIELD(name)                                                                                               \
    {                                                                                                                  \
#name, offsetof(struct manifest, size.name), 0                                                                 \
    }

static const struct field {
    const char *name;
    size_t offset;
    size_t text_size; /* 0 for a number. */
} fields[] = {
    TEXT_FIELD(driver),     TEXT_FIELD(accel),    TEXT_FIELD(vmm_version),  TEXT_FIELD(cpu_model),    SIZE_FIELD(vcpus),
    SIZE_FIELD(memory_mib), SIZE_FIELD(disk_mib), TEXT_FIELD(state_sha256), TEXT_FIELD(template_key),
};

bool machine_size_equals(struct machine_size a, struct machine_size b)
{
    return a.vcpus == b.vcpus && a.memory_mib == b.memory_mib && a.disk_mib == b.disk_mib;
}

struct manifest manifest_of_host(const struct driver *driver, const struct host_cpu *cpu, struct machine_size size)
{
    struct manifest manifest = { .size = size };
    text_copy(manifest.driver, sizeof manifest.driver, driver->name);
    text_copy(manifest.accel, sizeof manifest.accel, driver->accel);
    text_copy(manifest.vmm_version, sizeof manifest.vmm_version, driver->version);
    text_copy(manifest.cpu_model, sizeof manifest.cpu_model, cpu->model);
    return manifest;
}

static bool field_read(const struct field *field, const json_t *value, struct manifest *manifest)
{
    void *place = (char *)manifest + field->offset;
    if (field->text_size > 0)
        return json_is_string(value) && text_copy(place, field->text_size, json_string_value(value)) == 0;

    json_int_t number = json_integer_value(value);
    *(unsigned *)place = (unsigned)number;
    return number > 0 && number <= INT_MAX;
}

static json_t *field_write(const struct field *field, const struct manifest *manifest)
{
    const void *place = (const char *)manifest + field->offset;
    return field->text_size > 0 ? json_string(place) : json_integer(*(const unsigned *)place);
}

int manifest_parse(const char *text, size_t size, struct manifest *out, struct error *err)
{
    json_auto_t *object = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
    const json_t *format = json_object_get(object, "format");
    if (!json_is_integer(format))
        return error_refuse(err, ERROR_PRECONDITION, "its manifest is damaged");
    if (json_integer_value(format) != MANIFEST_FORMAT)
        return error_refuse(err, ERROR_PRECONDITION, "its manifest has format %lld, and this Berth reads format %d",
                            json_integer_value(format), MANIFEST_FORMAT);

    struct manifest manifest = { 0 };
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (!field_read(&fields[i], json_object_get(object, fields[i].name), &manifest))
            return error_refuse(err, ERROR_PRECONDITION, "its manifest has no valid %s", fields[i].name);
    *out = manifest;
    return 0;
}

static int read_part(const char *directory, const char *name, size_t max_bytes, char **out, size_t *size,
                     struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    int r = fs_read(path, max_bytes, out, size);
    if (r == -ENOENT || r == -EFBIG)
        return error_refuse(err, ERROR_PRECONDITION, "its %s file is %s", name, r == -ENOENT ? "missing" : "too large");
    return r < 0 ? error_errno(err, r, "cannot read %s", path) : 0;
}

int manifest_read(const char *directory, struct manifest *out, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = read_part(directory, MANIFEST_FILE, MANIFEST_MAX_BYTES, &text, &size, err);
    return r < 0 ? r : manifest_parse(text, size, out, err);
}

size_t version_series_length(const char *version)
{
    size_t major = strcspn(version, ".");
    return version[major] ? major + 1 + strcspn(version + major + 1, ".") : major;
}

static bool is_same_series(const char *a, const char *b)
{
    return version_series_length(a) == version_series_length(b) && strncmp(a, b, version_series_length(a)) == 0;
}

void manifest_compatibility(const struct manifest *manifest, char out[COMPATIBILITY_SIZE])
{
    text_format(out, COMPATIBILITY_SIZE, "%s %.*s, %s, %s", manifest->driver,
                (int)version_series_length(manifest->vmm_version), manifest->vmm_version, manifest->accel,
                manifest->cpu_model);
}

static int refuse_foreign(const char *what, const char *theirs, const char *ours, struct error *err)
{
    return error_refuse(err, ERROR_PRECONDITION, "it was made with the %s \"%s\", and this host has \"%s\"", what,
                        theirs, ours);
}

int manifest_check_host(const struct manifest *manifest, const struct manifest *host, struct error *err)
{
    if (strcmp(manifest->driver, host->driver) != 0)
        return refuse_foreign("driver", manifest->driver, host->driver, err);
    if (strcmp(manifest->accel, host->accel) != 0)
        return refuse_foreign("accel", manifest->accel, host->accel, err);
    if (!is_same_series(manifest->vmm_version, host->vmm_version))
        return refuse_foreign("VMM version", manifest->vmm_version, host->vmm_version, err);
    if (strcmp(manifest->cpu_model, host->cpu_model) != 0)
        return refuse_foreign("CPU model", manifest->cpu_model, host->cpu_model, err);
    return 0;
}

static int hash_state(const char *image_dir, struct digest *out, struct error *err)
{
    CLEANUP(freep) char *state = NULL;
    size_t size = 0;
    int r = read_part(image_dir, IMAGE_STATE_FILE, STATE_MAX_BYTES, &state, &size, err);
    if (r == 0)
        *out = digest_of(state, size);
    return r;
}

/* The memory file is too large to hash at each restore; btrfs checks each block of it as it is read. */
static int check_files(const struct manifest *manifest, const char *image_dir, struct error *err)
{
    char path[PATH_MAX];
    struct stat status;
    long long expected = (long long)manifest->size.memory_mib << 20;
    text_format(path, sizeof path, "%s/" IMAGE_MEMORY_FILE, image_dir);
    if (stat(path, &status) < 0)
        return error_refuse(err, ERROR_PRECONDITION, "its memory file is missing");
    if (status.st_size != expected)
        return error_refuse(err, ERROR_PRECONDITION, "its memory file is truncated or damaged: %lld bytes, not %lld",
                            (long long)status.st_size, expected);

    struct digest state;
    int r = hash_state(image_dir, &state, err);
    if (r == 0 && strcmp(state.hex, manifest->state_sha256) != 0)
        return error_refuse(err, ERROR_PRECONDITION, "its state file is truncated or damaged");
    return r;
}

int manifest_check_image(const char *image_dir, const struct manifest *host, struct manifest *out, struct error *err)
{
    struct manifest manifest;
    int r = manifest_read(image_dir, &manifest, err);
    if (r == 0)
        r = manifest_check_host(&manifest, host, err);
    if (r == 0)
        r = check_files(&manifest, image_dir, err);
    if (r == 0)
        *out = manifest;
    return r;
}

int manifest_write(const struct manifest *manifest, const char *directory, struct error *err)
{
    json_auto_t *object = json_pack("{s:i}", "format", MANIFEST_FORMAT);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (json_object_set_new(object, fields[i].name, field_write(&fields[i], manifest)) < 0)
            return error_set(err, -EINVAL, "cannot record %s in a manifest", fields[i].name);
    CLEANUP(freep) char *text = json_dumps(object, JSON_INDENT(2));
    if (!text)
        return error_no_memory(err);

    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" MANIFEST_FILE, directory);
    int r = fs_replace(path, text, strlen(text), 0644);
    return r < 0 ? error_errno(err, r, "cannot write %s", path) : 0;
}

int manifest_seal(struct manifest *manifest, const char *image_dir, struct error *err)
{
    struct digest state;
    int r = hash_state(image_dir, &state, err);
    if (r < 0)
        return r;
    text_copy(manifest->state_sha256, sizeof manifest->state_sha256, state.hex);
    return manifest_write(manifest, image_dir, err);
}
