/* The least that semaphores cost if waiters are served in order, by a server that sleeps when idle.
 * A waiter draws a ticket in the sem_t. A post goes to a relay process, which admits the next ticket.
 * It checks nothing, survives no failure, and has only what the measured programs call. */

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct tickets {
    atomic_uint drawn, admitted;
};

/* More than the measured programs have posts under way. */
enum { RING = 256 };

static struct {
    atomic_uint tail, is_asleep;
    struct tickets *_Atomic posts[RING];
} *relay;

static void futex(atomic_uint *word, int operation, unsigned value, unsigned bits) {
    syscall(SYS_futex, word, operation, value, NULL, NULL, bits);
}

static _Noreturn void serve(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int file = 0; file < 256; file++) {
        close(file);
    }
    for (unsigned head = 0;;) {
        struct tickets *posted = atomic_exchange(&relay->posts[head % RING], NULL);
        if (posted) {
            head++;
            unsigned ticket = posted->admitted++;
            if ((int)(posted->drawn - ticket) > 0) {
                futex(&posted->admitted, FUTEX_WAKE_BITSET, INT_MAX, 1u << ticket % 32);
            }
            continue;
        }
        relay->is_asleep = 1;
        if (!relay->posts[head % RING]) {
            futex(&relay->is_asleep, FUTEX_WAIT, 1, 0);
        }
        relay->is_asleep = 0;
    }
}

/* The relay sees the memory that is shared by now. */
static void start_relay(void) {
    relay = mmap(NULL, sizeof *relay, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (syscall(SYS_clone, 0, 0, 0, 0, 0) == 0) { /* A fork whose child no wait() reports. */
        serve();
    }
}

int sem_init(sem_t *semaphore, int is_shared, unsigned value) {
    (void)is_shared;
    if (!relay) {
        start_relay();
    }
    *(struct tickets *)semaphore = (struct tickets){0, value};
    return 0;
}

sem_t *sem_open(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    unsigned mode = va_arg(rest, unsigned), value = va_arg(rest, unsigned);
    va_end(rest);
    sem_t *(*glibc)(const char *, int, ...) = dlsym(RTLD_NEXT, "sem_open");
    sem_t *semaphore = glibc(name, flags, mode, value);
    if (semaphore != SEM_FAILED) {
        start_relay();
        sem_init(semaphore, 1, value);
    }
    return semaphore;
}

int sem_wait(sem_t *semaphore) {
    struct tickets *tickets = (struct tickets *)semaphore;
    unsigned ticket = tickets->drawn++, admitted;
    while ((int)((admitted = tickets->admitted) - ticket) <= 0) {
        futex(&tickets->admitted, FUTEX_WAIT_BITSET, admitted, 1u << ticket % 32);
    }
    return 0;
}

int sem_trywait(sem_t *semaphore) {
    struct tickets *tickets = (struct tickets *)semaphore;
    for (unsigned ticket = tickets->drawn; (int)(tickets->admitted - ticket) > 0;) {
        if (atomic_compare_exchange_weak(&tickets->drawn, &ticket, ticket + 1)) {
            return 0;
        }
    }
    errno = EAGAIN;
    return -1;
}

int sem_post(sem_t *semaphore) {
    relay->posts[relay->tail++ % RING] = (struct tickets *)semaphore;
    if (atomic_exchange(&relay->is_asleep, 0)) {
        futex(&relay->is_asleep, FUTEX_WAKE, 1, 0);
    }
    return 0;
}
