/* What the host and berth-daemon agree on beside the messages. Saved templates hold these: they never change. */
#pragma once

#define GUEST_PROTOCOL_VERSION 1

/* The daemon serves whichever of the two the VM has. */
#define GUEST_SERIAL_PORT_NAME "berth.channel"
#define GUEST_VSOCK_PORT 52

/* The most data that one read or write carries. */
#define GUEST_CHUNK_BYTES ((size_t)256 * 1024)

/* A reader that neither reads nor renews its hold for this long is gone. */
#define GUEST_HOLD_MS 30000

/* Drives are told apart by their order. */
#define GUEST_ROOT_DEVICE "/dev/vda"
#define GUEST_MODULES_DEVICE "/dev/vdb"

/* The initramfs holds the daemon as /init, and here the modules that it loads, in the order of their names. */
#define GUEST_BOOT_MODULES_DIR "/modules"

/* Every guest and every tap has the same addresses, so that a snapshot restores anywhere. */
#define GUEST_ADDRESS "169.254.0.2"
#define GUEST_MAC "06:00:a9:fe:00:02"
#define GUEST_PREFIX_LENGTH 30
#define TAP_NAME "tap0"
#define TAP_ADDRESS "169.254.0.1"
#define TAP_MAC "06:00:a9:fe:00:01"

/* Where the worker pins a slot's network namespace for the gateway: host.run_dir, then the slot's number. */
#define SLOT_NETNS_FORMAT "%s/netns/%u"

/* Variables of a sandbox, which a template sets: the user of a call that names none, and a command's directory. */
#define GUEST_USER_VARIABLE "BERTH_DEFAULT_USER"
#define GUEST_CWD_VARIABLE "BERTH_DEFAULT_CWD"
