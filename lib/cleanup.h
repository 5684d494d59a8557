/* Scope-bound ownership: declare with CLEANUP(x), hand on with TAKE(). */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(fn) __attribute__((cleanup(fn)))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define TAKE(pointer)                                                                                                  \
    __extension__({                                                                                                    \
        __auto_type taken_ = (pointer);                                                                                \
        (pointer) = NULL;                                                                                              \
        taken_;                                                                                                        \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* For any pointer from malloc. */
static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}

static inline void closep(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

static inline void fclosep(FILE **file)
{
    int saved = errno;
    if (*file)
        (void)fclose(TAKE(*file));
    errno = saved;
}

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void lock_releasep(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the enclosing block. */
#define LOCK_SCOPE(mutex) CLEANUP(lock_releasep) __attribute__((unused)) pthread_mutex_t *held_ = lock_take(mutex)
