#include "guest/files/details.h"

#include "guest/files/labels.h"
#include "guest/files/place.h"
#include "guest/files/staging.h"
#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/text.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

#define ENTRY_MAX_BYTES 8192

/* NULL unless it is a regular file. */
static FILE *open_table(const char *path)
{
    CLEANUP(closep) int fd = -1;
    struct stat status;
    struct error ignored = { 0 };
    FILE *file = regular_file_open(path, O_RDONLY, &fd, &status, &ignored) < 0 ? NULL : fdopen(fd, "r");
    if (file)
        (void)take_fd(&fd);
    return file;
}

static void name_user(struct owner_name *name)
{
    CLEANUP(fclosep) FILE *file = open_table("/etc/passwd");
    char line[ENTRY_MAX_BYTES];
    struct passwd entry, *found;
    while (file && !name->text[0] && fgetpwent_r(file, &entry, line, sizeof(line), &found) == 0)
        if (entry.pw_uid == name->id)
            (void)text_copy(name->text, sizeof(name->text), entry.pw_name);
}

static void name_group(struct owner_name *name)
{
    CLEANUP(fclosep) FILE *file = open_table("/etc/group");
    char line[ENTRY_MAX_BYTES];
    struct group entry, *found;
    while (file && !name->text[0] && fgetgrent_r(file, &entry, line, sizeof(line), &found) == 0)
        if (entry.gr_gid == name->id)
            (void)text_copy(name->text, sizeof(name->text), entry.gr_name);
}

static ProtobufCBinaryData bytes_of(char *text)
{
    return (ProtobufCBinaryData){ .len = strlen(text), .data = (uint8_t *)text };
}

static ProtobufCBinaryData name_of(uint32_t id, struct owner_name *last, void (*look_up)(struct owner_name *))
{
    if (!last->is_known || last->id != id) {
        *last = (struct owner_name){ .is_known = true, .id = id };
        look_up(last);
    }
    return bytes_of(last->text);
}

int file_add_details(Guest__File *file, const char *path, struct owner_names *names)
{
    Guest__FileDetails details = GUEST__FILE_DETAILS__INIT;
    details.owner = name_of(file->uid, &names->user, name_user);
    details.group = name_of(file->gid, &names->group, name_group);

    char target[PATH_MAX];
    struct stat status;
    if (file->type == GUEST__FILE__TYPE__SYMLINK && realpath(path, target) && stat(target, &status) == 0) {
        details.target_path = bytes_of(target);
        details.target_type = file_type_of(status.st_mode);
        details.target_mode = status.st_mode & ALLPERMS;
    }

    CLEANUP(freep) struct labels *labels = malloc(sizeof(*labels));
    if (!labels)
        return -ENOMEM;
    labels_read(path, labels);
    details.labels = labels->list;
    details.n_labels = labels->count;
    file->details = message_copy(&details.base);
    return file->details ? 0 : -ENOMEM;
}
