/* Linked into each sanitized program. Services start with a cleared environment, so their options are compiled in. */

#include "lib/service.h"

#include <sanitizer/lsan_interface.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the runtimes and the linker fix the names. */

const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
const char *__tsan_default_options(void);
const char *__tsan_default_suppressions(void);
_Noreturn void __real_service_exit(int result, const struct error *err);
_Noreturn void __wrap_service_exit(int result, const struct error *err);

/* An abort cannot be taken for one of the program's own exit codes. A thread that was cancelled leaves its stack
 * poisoned, which the runtime itself trips over when it takes that thread's signal stack away. */
const char *__asan_default_options(void)
{
    return "abort_on_error=1:quarantine_size_mb=16:use_sigaltstack=0";
}

const char *__ubsan_default_options(void)
{
    return "abort_on_error=1:print_stacktrace=1";
}

/* A race does not end the process, so one run shows them all. */
const char *__tsan_default_options(void)
{
    return "report_thread_leaks=0:second_deadlock_stack=1";
}

/* That thread has a table of descriptors of its own, whose numbers the runtime takes for the process's. */
const char *__tsan_default_suppressions(void)
{
    return "race:tap_create_unshared";
}

/* A service ends with _exit(), which would skip the search for leaks. */
void __wrap_service_exit(int result, const struct error *err)
{
#ifdef __SANITIZE_ADDRESS__
    if (result == 0)
        __lsan_do_leak_check();
#endif
    __real_service_exit(result, err);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
