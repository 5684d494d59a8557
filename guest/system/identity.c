#include "guest/system/identity.h"

#include "guest/files/calls.h"
#include "guest/link/uplink.h"
#include "guest/stream/table.h"
#include "guest/system/connections.h"
#include "guest/system/etc.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>

#define NS_PER_SECOND 1000000000ULL
#define VARIABLES_PATH "/run/sandbox.env"
#define ENTROPY_MAX_BYTES 256
#define MACHINE_ID_DIGITS 32
#define REHEARSAL_HOSTNAME "sandbox"
#define REHEARSAL_MACHINE_ID "00000000000000000000000000000000"
#define HOSTNAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static const Guest__Identity nobody = GUEST__IDENTITY__INIT;
static Guest__Identity *claimed;
static int random_fd = -1;

int identity_init(struct error *err)
{
    random_fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return random_fd < 0 ? error_errno(err, -errno, "cannot open /dev/urandom") : 0;
}

const Guest__Identity *identity_current(void)
{
    return claimed ? claimed : &nobody;
}

const char *identity_variable(const char *name, const char *fallback)
{
    const Guest__Identity *identity = identity_current();
    for (size_t i = 0; i < identity->n_env; i++)
        if (strcmp(identity->env[i]->name, name) == 0 && *identity->env[i]->value)
            return identity->env[i]->value;
    return fallback;
}

static int set_clock(uint64_t now_ns, struct error *err)
{
    struct timespec now = { .tv_sec = (time_t)(now_ns / NS_PER_SECOND), .tv_nsec = (long)(now_ns % NS_PER_SECOND) };
    return clock_settime(CLOCK_REALTIME, &now) < 0 ? error_errno(err, -errno, "cannot set the clock") : 0;
}

static int reseed(ProtobufCBinaryData entropy, bool is_credited, struct error *err)
{
    /* struct rand_pool_info, with room for the bytes. */
    struct {
        int bits;
        int size;
        uint8_t bytes[ENTROPY_MAX_BYTES];
    } pool = { .size = (int)MIN(entropy.len, sizeof(pool.bytes)) };
    pool.bits = is_credited ? pool.size * CHAR_BIT : 0;
    memcpy(pool.bytes, entropy.data, (size_t)pool.size);

    /* Mixing in is not enough: the generator would keep its key for up to a minute. ENODATA means that it has no
     * key yet, and will make its first from the pool. */
    if (ioctl(random_fd, RNDADDENTROPY, &pool) < 0 || (ioctl(random_fd, RNDRESEEDCRNG) < 0 && errno != ENODATA))
        return error_errno(err, -errno, "cannot reseed the random generator");
    return 0;
}

static bool consists_of(const char *text, const char *characters, size_t length_min, size_t length_max)
{
    size_t length = strspn(text, characters);
    return !text[length] && length >= length_min && length <= length_max;
}

static int set_names(const char *hostname, const char *machine_id, struct error *err)
{
    if (!consists_of(hostname, HOSTNAME_CHARACTERS, 1, HOST_NAME_MAX))
        return error_set(err, -EINVAL, "the host name is malformed");
    if (!consists_of(machine_id, "0123456789abcdef", MACHINE_ID_DIGITS, MACHINE_ID_DIGITS))
        return error_set(err, -EINVAL, "the machine ID is malformed");
    return sethostname(hostname, strlen(hostname)) < 0 ? error_errno(err, -errno, "cannot set the host name") : 0;
}

static void write_names(const char *hostname, const char *machine_id)
{
    char line[HOST_NAME_MAX + 2];
    (void)text_format(line, sizeof(line), "%s\n", hostname);
    etc_write("/etc/hostname", line);
    (void)text_format(line, sizeof(line), "%s\n", machine_id);
    etc_write("/etc/machine-id", line);
    etc_set_host(hostname);
}

/* For programs that were started in a template or a snapshot, and so have another sandbox's variables. */
static int publish_variables(const Guest__Identity *identity, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    for (size_t i = 0; i < identity->n_env; i++)
        if (buffer_printf(&text, "%s=%s%c", identity->env[i]->name, identity->env[i]->value, '\0') < 0)
            return error_no_memory(err);
    /* A guest may fill /run, or put anything there. */
    (void)fs_replace(VARIABLES_PATH, text.data, text.size, 0644);
    return 0;
}

static bool renames(const Guest__Identity *next)
{
    return !claimed || strcmp(next->hostname, claimed->hostname) != 0 ||
           strcmp(next->machine_id, claimed->machine_id) != 0;
}

/* Takes the identity out of the request. */
static int adopt(Guest__Identity **identity, struct error *err)
{
    const Guest__Identity *next = *identity;
    bool is_renamed = renames(next);
    if (is_renamed) {
        int r = set_names(next->hostname, next->machine_id, err);
        if (r < 0)
            return r;
    }
    if (claimed && (is_renamed || next->epoch != claimed->epoch)) {
        stream_table_close_all();
        file_handles_close_all();
        feeds_branch(next->epoch);
    }
    if ((next->n_env > 0 || identity_current()->n_env > 0) && publish_variables(next, err) < 0)
        return -ENOMEM;
    message_free(claimed);
    claimed = TAKE(*identity);
    return 0;
}

int serve_refresh(struct call *call, struct error *err)
{
    Guest__Refresh *refresh = call->request->refresh;
    bool is_renamed = refresh->identity && renames(refresh->identity);
    uplink_note_break();
    int r = refresh->now_ns ? set_clock(refresh->now_ns, err) : 0;
    if (r >= 0 && refresh->entropy.len)
        r = reseed(refresh->entropy, true, err);
    if (r >= 0 && refresh->identity)
        r = adopt(&refresh->identity, err);
    struct error failure = { 0 };
    if (refresh->has_moved && connections_probe(&failure) < 0)
        log_warn("%s", failure.message);
    call_finish(call, r, err);
    /* While the host records the create. The loop serves no call before this is done. */
    if (r >= 0 && is_renamed)
        write_names(claimed->hostname, claimed->machine_id);
    return 0;
}

int identity_rehearse(struct error *err)
{
    if (claimed)
        return 0;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int r = set_clock((uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec, err);
    if (r < 0)
        return r;
    uint8_t zeros[32] = { 0 };
    r = reseed((ProtobufCBinaryData){ .len = sizeof(zeros), .data = zeros }, false, err);
    if (r >= 0)
        r = set_names(REHEARSAL_HOSTNAME, REHEARSAL_MACHINE_ID, err);
    if (r >= 0)
        write_names(REHEARSAL_HOSTNAME, REHEARSAL_MACHINE_ID);
    return r;
}
