/* Clocks, and the monotonic deadline that bounds every wait. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

struct deadline {
    uint64_t at_ms;
};

uint64_t clock_monotonic_ms(void);
uint64_t clock_monotonic_us(void);
uint64_t clock_unix_ms(void);

struct deadline deadline_in(uint64_t timeout_ms);
struct deadline deadline_earlier(struct deadline a, struct deadline b);
bool deadline_passed(struct deadline deadline);

/* Fit for poll(): 0 once it has passed, and at most INT_MAX. */
int deadline_left_ms(struct deadline deadline);

/* Returns the descriptor's revents, or -ETIMEDOUT. */
int deadline_poll(struct deadline deadline, int fd, short events);

/* The mutex is held. Returns 0, or -ETIMEDOUT. */
int deadline_cond_wait(struct deadline deadline, pthread_cond_t *cond, pthread_mutex_t *mutex);

/* Returns 0, or -ETIMEDOUT. */
int deadline_sem_wait(struct deadline deadline, sem_t *semaphore);

void deadline_sleep(struct deadline deadline);
