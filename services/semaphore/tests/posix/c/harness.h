/* What the cases share. They use only the C library, and pass by returning. */

#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A function that the program runs when its first argument names it. It gets the others. */
#define ROLE(name)                                                                                 \
    static void name(char **arguments);                                                            \
    __attribute__((constructor)) static void add_##name(void) { add_role(#name, name); }           \
    static void name(__attribute__((unused)) char **arguments)

/* A role that is a test by itself. cases.rs reads these lines, and says what the flags mean. */
#define CASE(name, ...) ROLE(name)

void add_role(const char *name, void (*role)(char **arguments));
/* Replaces this process with the program in another role. */
_Noreturn void exec_role(const char *role, const char *argument);

/* Checks. */

_Noreturn void fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define FAIL(...) fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define EQUAL(found, expected)                                                                     \
    ({                                                                                             \
        long found_ = (found), expected_ = (expected);                                             \
        found_ == expected_ ? (void)0 : FAIL("%s is %ld, not %ld", #found, found_, expected_);     \
    })
#define OK(call) EQUAL(call, 0)
#define FAILS_AS(failure, call, error)                                                             \
    ({                                                                                             \
        errno = 0;                                                                                 \
        (call) != (failure) ? FAIL("%s did not fail with: %s", #call, strerror(error))             \
        : errno != (error)  ? FAIL("%s should fail with: %s", #call, strerror(error))              \
                            : (void)0;                                                             \
    })
#define FAILS(call, error) FAILS_AS(-1, call, error)
#define OPEN_FAILS(call, error) FAILS_AS(SEM_FAILED, call, error)
#define OPENS(call)                                                                                \
    ({                                                                                             \
        sem_t *opened_ = (call);                                                                   \
        opened_ == SEM_FAILED ? FAIL("%s failed", #call) : (void)0;                                \
        opened_;                                                                                   \
    })
#define VALUE(semaphore)                                                                           \
    ({                                                                                             \
        int value_ = -1;                                                                           \
        OK(sem_getvalue(semaphore, &value_));                                                      \
        value_;                                                                                    \
    })

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* Semaphores. */

/* A name that no other run uses, and that is the same in all the processes of this one. */
const char *name_of(const char *label);
sem_t *create(const char *name, unsigned value);
/* A named semaphore that has been unlinked already. */
sem_t *unlinked(unsigned value);
/* An unnamed semaphore, in memory that children share. */
sem_t *unnamed(unsigned value);
/* Posts, takes that token back, and checks the value on the way. */
void exercise(sem_t *semaphore);

typedef enum { WAIT, TIMEDWAIT, CLOCKWAIT_REALTIME, CLOCKWAIT_MONOTONIC, WAYS } way_t;

/* The deadline is on the way's own clock, and WAIT ignores it. */
int wait_until(way_t way, sem_t *semaphore, struct timespec deadline);
/* Waits with a deadline that no test lives to see. */
int wait_long(way_t way, sem_t *semaphore);

/* Time. */

clockid_t clock_of(way_t way);
long nanos_on(clockid_t clock);
struct timespec timespec_of(long nanos);
struct timespec deadline_in(way_t way, long nanos);
void nap(long nanos);
/* Under `limit`, with every order of magnitude from a microsecond up about as likely. */
long random_nanos(long limit);

#define MICROSECOND 1000L
#define MILLISECOND 1000000L
#define SECOND 1000000000L

#define AWAIT(condition)                                                                           \
    for (long end_ = nanos_on(CLOCK_MONOTONIC) + 30 * SECOND; !(condition);)                       \
    nanos_on(CLOCK_MONOTONIC) < end_ ? nap(100 * MICROSECOND) : FAIL("never true: %s", #condition)

/* Processes and threads. */

/* Zeroed memory that children share. */
void *shared(size_t size);

/* Runs the statements in a child, which then exits with success. Gives its id. */
#define CHILD(...)                                                                                 \
    ({                                                                                             \
        pid_t child_ = fork();                                                                     \
        CHECK(child_ >= 0);                                                                        \
        if (child_ == 0) {                                                                         \
            __VA_ARGS__;                                                                           \
            _exit(0);                                                                              \
        }                                                                                          \
        child_;                                                                                    \
    })

/* Waits for a child, which must have exited with success. */
void join(pid_t child);
/* The same for all children. The program adopts its orphaned descendants, so they count too. */
void join_all(void);
/* Waits for a child, which SIGKILL must have ended. */
void join_killed(pid_t child);

pthread_t start_thread(void *(*routine)(void *), void *argument);
void *join_thread(pthread_t thread);
void handle(int signal, void (*handler)(int), int flags);
/* A handler that leaves by siglongjmp to `escape`. */
void jump(int signal);
extern sigjmp_buf escape;
/* A signal whose handler the library never defers, since an instruction can raise it. */
#define SIG_NOT_DEFERRED SIGSYS
/* Sends the process one signal after a time. */
void signal_after(int signal, long nanos);
/* Each returns once the server has stopped or can go on. There must be a server. */
void stop_server(void);
void resume_server(void);

/* One wait by another thread or process. The fields after `way` are the waiter's to write. */
typedef struct {
    pthread_t thread;
    pid_t child;
    sem_t *semaphore;
    way_t way;
    _Atomic pid_t thread_id;
    int result, error;
    atomic_bool has_returned;
} waiter_t;

/* The waiter lies in shared memory. */
waiter_t *new_waiter(way_t way, sem_t *semaphore);
/* Does the wait of a `waiter_t` and records its outcome. It can be a thread's routine. */
void *run_waiter(void *waiter);
/* Returns once the waiter sleeps in its call, and a server counts `waiters` in all. */
void await_blocked(const waiter_t *waiter, int waiters);
/* Each starts the only waiter, and returns once it is blocked. The routine calls `run_waiter`. */
waiter_t *blocked_thread(void *(*routine)(void *), way_t way, sem_t *semaphore);
waiter_t *blocked_child(way_t way, sem_t *semaphore);
/* Posts, and waits for the end of that thread or child, whose wait must have succeeded. */
void release(const waiter_t *waiter);
/* Returns once the server's counter has this value. On glibc there is nothing to wait for. */
void await_counter(const char *counter, long value);

/* While a thread has this set, its use of the allocator fails the test. */
extern _Thread_local volatile bool may_not_allocate;
