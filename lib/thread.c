#include "lib/thread.h"

#include <pthread.h>

int thread_start(const char *name, void *(*run)(void *argument), void *argument, struct error *err)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, argument);
    if (failure)
        return error_errno(err, -failure, "cannot start the %s thread", name);
    pthread_setname_np(thread, name);
    pthread_detach(thread);
    return 0;
}
