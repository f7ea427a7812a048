/* The least that semaphores cost if only a server changes their values, and it sleeps when idle.
 * A post queues a request and wakes a waiter, which asks a relay process for the token.
 * It checks nothing, survives no failure, and has only what the measured programs call. */

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct state {
    /* The waiters sleep on `posts`. `empty` is one more than the count at which there was no token. */
    atomic_uint posts, empty, sleepers;
    /* Only the relay touches it. */
    unsigned value;
};

/* More than the measured programs have requests under way. */
enum { RING = 4096, SPINS = 100 };
/* A reply is NO_TOKEN, or LAST_TOKEN plus the tokens that are left. */
enum { PENDING, ASLEEP, NO_TOKEN, LAST_TOKEN };

static struct {
    atomic_uint tail, is_asleep;
    struct request {
        struct state *_Atomic state;
        int is_post;
        atomic_uint reply;
    } requests[RING];
} *relay;

static void futex(atomic_uint *word, int operation, unsigned value) {
    syscall(SYS_futex, word, operation, value, NULL, NULL, 0);
}

static _Noreturn void serve(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int file = 0; file < 256; file++) {
        close(file);
    }
    for (unsigned head = 0;;) {
        struct request *next = &relay->requests[head % RING];
        struct state *state = atomic_exchange(&next->state, NULL);
        if (!state) {
            relay->is_asleep = 1;
            if (!next->state) {
                futex(&relay->is_asleep, FUTEX_WAIT, 1);
            }
            relay->is_asleep = 0;
            continue;
        }
        head++;
        if (next->is_post) {
            state->value++;
        } else if (atomic_exchange(&next->reply, state->value ? LAST_TOKEN + --state->value : NO_TOKEN)) {
            futex(&next->reply, FUTEX_WAKE, 1);
        }
    }
}

static struct request *send(struct state *state, int is_post) {
    struct request *request = &relay->requests[relay->tail++ % RING];
    request->is_post = is_post;
    request->reply = PENDING;
    request->state = state;
    return request;
}

static void wake_relay(void) {
    if (atomic_exchange(&relay->is_asleep, 0)) {
        futex(&relay->is_asleep, FUTEX_WAKE, 1);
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
    *(struct state *)semaphore = (struct state){.value = value};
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

int sem_trywait(sem_t *semaphore) {
    struct state *state = (struct state *)semaphore;
    unsigned posts = state->posts, reply = PENDING;
    struct request *request = send(state, 0);
    wake_relay();
    for (int spin = 0; spin < SPINS && request->reply == PENDING; spin++) {
        __builtin_ia32_pause();
    }
    atomic_compare_exchange_strong(&request->reply, &reply, ASLEEP);
    while ((reply = request->reply) == ASLEEP) {
        futex(&request->reply, FUTEX_WAIT, ASLEEP);
    }
    if (reply <= LAST_TOKEN) {
        state->empty = posts + 1;
    }
    errno = EAGAIN;
    return reply == NO_TOKEN ? -1 : 0;
}

int sem_wait(sem_t *semaphore) {
    struct state *state = (struct state *)semaphore;
    for (unsigned posts; posts = state->posts, state->empty == posts + 1 || sem_trywait(semaphore);) {
        state->sleepers++;
        futex(&state->posts, FUTEX_WAIT, posts);
        state->sleepers--;
    }
    return 0;
}

int sem_post(sem_t *semaphore) {
    struct state *state = (struct state *)semaphore;
    send(state, 1);
    state->posts++;
    if (state->sleepers) {
        futex(&state->posts, FUTEX_WAKE, 1);
    }
    return 0;
}
