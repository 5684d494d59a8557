/* Completion in each shell: a short script, and the answers that it asks `berth __complete SHELL ...` for. An answer is
 * a line that says which local files to add, then a line for each candidate. A script never evaluates one. */
#pragma once

#define SHELLS_QUERY "__complete"

/* NULL for a shell that is not known. */
const char *shells_script(const char *shell);

/* `argv` is what follows SHELLS_QUERY. Returns the exit code, and says nothing of a failure. */
int shells_answer(int argc, char **argv);
