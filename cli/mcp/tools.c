/* The tools. No parameter names a policy, a secret, a template or anything on the host. */
#include "cli/mcp/call.h"

#define PARAMETERS(...) ((const struct parameter *const[]){ __VA_ARGS__, NULL })
#define PARAMETER(...) (&(const struct parameter){ __VA_ARGS__ })
#define REQUIRED .is_required = true
#define OFFSET_MAX ((uint64_t)1 << 40)
#define PATH_HELP "A relative one starts from the working directory."

static const struct parameter sandbox = { "sandbox", PARAMETER_TEXT,
                                          "The sandbox's ID, from create_sandbox, fork or list_sandboxes.", REQUIRED };
static const struct parameter snapshot = { "snapshot", PARAMETER_TEXT,
                                           "The snapshot's ID, from snapshot or list_snapshots.", REQUIRED };
static const struct parameter process = { "process", PARAMETER_TEXT, "The process's ID, from run_command.", REQUIRED };
static const struct parameter file = { "path", PARAMETER_TEXT, "The file's path in the sandbox. " PATH_HELP, REQUIRED };
static const struct parameter encoding = { "encoding", PARAMETER_CHOICE, "Use base64 for bytes that are not text.",
                                           .choices = { "text", "base64" } };
static const struct parameter byte_offset = { "offset", PARAMETER_NUMBER, "How many bytes to skip.",
                                              .max = OFFSET_MAX };
static const struct parameter line_offset = { "offset", PARAMETER_NUMBER, "How many lines of the list to skip.",
                                              .max = OFFSET_MAX };

const struct tool tools[] = {
    { "create_sandbox",
      "Start a Linux virtual machine, and return its ID and working directory. Its files and background processes "
      "last from call to call, so use one sandbox for a whole task.",
      PARAMETERS(PARAMETER("snapshot", PARAMETER_TEXT, "Start from this snapshot of yours, instead of afresh.")),
      TOOL_ADDS, tool_create_sandbox },
    { "list_sandboxes", "List the sandboxes that you have created or forked, with their states and parents.",
      PARAMETERS(&line_offset), TOOL_READS, tool_list_sandboxes },
    { "delete_sandbox", "Delete a sandbox for good, with its files and processes. Its snapshots and forks stay.",
      PARAMETERS(&sandbox), TOOL_DESTROYS, tool_delete_sandbox },

    { "run_command",
      "Run a shell command in a sandbox, and return its exit code and output. Each call has a new shell, with no "
      "terminal. Long output loses its middle, which read_output can still give. Start a server or a long job with "
      "background.",
      PARAMETERS(
          &sandbox, PARAMETER("command", PARAMETER_TEXT, "A script for bash, or sh if there is none.", REQUIRED),
          PARAMETER("cwd", PARAMETER_TEXT, "The directory to run it in. " PATH_HELP),
          PARAMETER("stdin", PARAMETER_CONTENT, "Its standard input, which is otherwise empty."),
          PARAMETER("timeout_seconds", PARAMETER_NUMBER,
                    "Kill it after this long. A command in the background has no timeout.", .min = 1, .max = 86400,
                    .fallback = 300),
          PARAMETER("background", PARAMETER_FLAG, "Return its process ID at once, for read_output and kill_command.")),
      TOOL_DESTROYS, tool_run_command },
    { "read_output",
      "Read a command's output from an offset, and learn whether it has ended. Use it for a command in the "
      "background, and for what run_command cut.",
      PARAMETERS(&sandbox, &process,
                 PARAMETER("stream", PARAMETER_CHOICE, "Which output to read.", .choices = { "stdout", "stderr" }),
                 &byte_offset, PARAMETER("wait", PARAMETER_FLAG, "First wait until the command has ended.")),
      TOOL_READS, tool_read_output },
    { "kill_command", "Kill a command, and all the processes that it started.", PARAMETERS(&sandbox, &process),
      TOOL_DESTROYS, tool_kill_command },

    { "read_file", "Read a file in a sandbox. A long one comes in parts, each ending with the offset of the next.",
      PARAMETERS(&sandbox, &file, &byte_offset, &encoding), TOOL_READS, tool_read_file },
    { "write_file", "Create or replace a file in a sandbox, and any directories above it.",
      PARAMETERS(&sandbox, &file, PARAMETER("content", PARAMETER_CONTENT, "The whole of the file.", REQUIRED),
                 &encoding,
                 PARAMETER("executable", PARAMETER_FLAG, "Give it mode 755. Otherwise a file keeps its mode.")),
      TOOL_DESTROYS, tool_write_file },
    { "list_files", "List a directory in a sandbox, with each entry's type, mode, size and path.",
      PARAMETERS(&sandbox, PARAMETER("path", PARAMETER_TEXT, "The directory; by default the working directory."),
                 PARAMETER("depth", PARAMETER_NUMBER, "How many levels to list.", .min = 1, .max = 32, .fallback = 1),
                 &line_offset),
      TOOL_READS, tool_list_files },

    { "snapshot",
      "Save a sandbox's files, memory and running processes, and return the snapshot's ID. It is quick: take one "
      "before a risky step, to roll back to or to diff against.",
      PARAMETERS(&sandbox, PARAMETER("label", PARAMETER_TEXT, "A few words to know it by in list_snapshots.")),
      TOOL_ADDS, tool_snapshot },
    { "list_snapshots", "List the snapshots that you have taken, newest first.", PARAMETERS(&line_offset), TOOL_READS,
      tool_list_snapshots },
    { "delete_snapshot", "Delete a snapshot. Sandboxes that were made from it are not harmed.", PARAMETERS(&snapshot),
      TOOL_DESTROYS, tool_delete_snapshot },
    { "rollback",
      "Put a sandbox back as it was in one of its own snapshots, with its processes. All that it has done since is "
      "lost.",
      PARAMETERS(&sandbox, &snapshot), TOOL_DESTROYS, tool_rollback },
    { "fork",
      "Copy a sandbox, with its files and running processes, into new ones, and return their IDs. Use it to try "
      "several approaches side by side.",
      PARAMETERS(&sandbox,
                 PARAMETER("count", PARAMETER_NUMBER, "How many copies.", .min = 1, .max = 100, .fallback = 1)),
      TOOL_ADDS, tool_fork },
    { "diff",
      "List the files in a sandbox that were added (A), modified (M) or deleted (D) since a snapshot, which may be "
      "its parent's.",
      PARAMETERS(&sandbox, &snapshot,
                 PARAMETER("to", PARAMETER_TEXT, "Compare with this later snapshot, instead of the present."),
                 PARAMETER("path", PARAMETER_TEXT, "Only this absolute path and what lies below it."), &line_offset),
      TOOL_READS, tool_diff },
    { 0 },
};
