/* Signals that interrupt a wait, and posts from their handlers. */

#include "harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

static atomic_int handled;
static sem_t *target;

static void count(int signal) {
    (void)signal;
    handled++;
}

static void post(int signal) {
    may_not_allocate = true;
    OK(sem_post(target));
    may_not_allocate = false;
    count(signal);
}

/* Signals a thread, and waits until its handler has run. */
static void interrupt(pthread_t thread) {
    int before = handled;
    OK(pthread_kill(thread, SIGUSR1));
    AWAIT(handled > before);
}

static void expect_eintr(way_t way, int flags) {
    handle(SIGUSR1, count, flags);
    sem_t *semaphore = unlinked(0);
    waiter_t *waiter = blocked_thread(run_waiter, way, semaphore);
    interrupt(waiter->thread);
    AWAIT(waiter->has_returned);
    join_thread(waiter->thread);
    EQUAL(waiter->result, -1);
    EQUAL(waiter->error, EINTR);
    await_counter("waiters", 0);
    exercise(semaphore);
}

CASE(a_handler_interrupts_each_wait) {
    for (way_t way = WAIT; way < WAYS; way++) {
        expect_eintr(way, 0);
    }
}

/* Linux restarts no futex wait that has a timeout. */
CASE(sa_restart_does_not_restart_timed_waits) {
    for (way_t way = TIMEDWAIT; way < WAYS; way++) {
        expect_eintr(way, SA_RESTART);
    }
}

static void expect_restarts(void) {
    handle(SIGUSR1, count, SA_RESTART);
    /* What counts is the signal that came, whatever other handlers there are. */
    handle(SIGUSR2, count, 0);
    waiter_t *waiter = blocked_thread(run_waiter, WAIT, unlinked(0));
    for (int round = 0; round < 5; round++) {
        interrupt(waiter->thread);
        await_blocked(waiter, 1);
    }
    release(waiter);
    EQUAL(VALUE(waiter->semaphore), 0);
}

CASE(sa_restart_restarts_sem_wait) { expect_restarts(); }

CASE(a_kernel_without_futex_waitv_restarts_and_interrupts_the_same_waits) {
    enum { FUTEX_WAITV = 449 };
    struct sock_filter refuse[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, FUTEX_WAITV, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(refuse), refuse}));
    expect_restarts();
    expect_eintr(WAIT, 0);
    expect_eintr(TIMEDWAIT, SA_RESTART);
}

CASE(a_signal_before_a_wait_does_not_interrupt_it) {
    sem_t *semaphore = unlinked(0);
    handle(SIGUSR1, count, 0);
    OK(raise(SIGUSR1));
    FAILS(wait_until(TIMEDWAIT, semaphore, deadline_in(TIMEDWAIT, 20 * MILLISECOND)), ETIMEDOUT);
    exercise(semaphore);
}

CASE(ignored_blocked_and_stopping_signals_interrupt_nothing) {
    sigset_t blocked;
    OK(sigemptyset(&blocked));
    OK(sigaddset(&blocked, SIGUSR2));
    OK(sigprocmask(SIG_BLOCK, &blocked, NULL));
    handle(SIGUSR1, SIG_IGN, 0);
    sem_t *semaphore = unlinked(0);
    for (way_t way = WAIT; way < WAYS; way++) {
        waiter_t *waiter = blocked_child(way, semaphore);
        OK(kill(waiter->child, SIGUSR1));
        OK(kill(waiter->child, SIGUSR2));
        OK(kill(waiter->child, SIGSTOP));
        OK(waitid(P_PID, waiter->child, &(siginfo_t){0}, WSTOPPED));
        OK(kill(waiter->child, SIGCONT));
        await_blocked(waiter, 1);
        release(waiter);
    }
}

CASE(a_blocked_waiter_dies_of_sigterm) {
    waiter_t *waiter = blocked_child(WAIT, unlinked(0));
    OK(kill(waiter->child, SIGTERM));
    int status;
    EQUAL(waitpid(waiter->child, &status, 0), waiter->child);
    EQUAL(status, SIGTERM);
    OK(sem_post(waiter->semaphore));
    OK(sem_wait(waiter->semaphore));
}

CASE(a_handler_posts_to_the_wait_that_it_interrupted) {
    target = unlinked(0);
    for (int flags = 0; flags <= SA_RESTART; flags += SA_RESTART) {
        handle(SIGUSR1, post, flags);
        for (way_t way = WAIT; way < WAYS; way++) {
            waiter_t *waiter = blocked_thread(run_waiter, way, target);
            interrupt(waiter->thread);
            join_thread(waiter->thread);
            /* Unless it restarts, the wait may either take the token or leave it. */
            if (waiter->result != 0) {
                CHECK(way != WAIT || flags != SA_RESTART);
                EQUAL(waiter->error, EINTR);
                OK(sem_wait(target));
            }
            EQUAL(VALUE(target), 0);
        }
    }
}

static void *raise_signal(void *unused) {
    OK(raise(SIGUSR1));
    return unused;
}

CASE(a_post_in_a_handler_is_the_first_operation_of_a_child_or_a_thread) {
    handle(SIGUSR1, post, 0);
    for (int is_named = 0; is_named < 2; is_named++) {
        target = is_named ? unlinked(0) : unnamed(0);
        join(CHILD(raise_signal(NULL)));
        join(CHILD(join_thread(start_thread(raise_signal, NULL))));
        join_thread(start_thread(raise_signal, NULL));
        EQUAL(VALUE(target), 3);
        OK(sem_wait(target));
        OK(is_named ? sem_close(target) : sem_destroy(target));
    }
}

static int storm_signal = SIGALRM;
static atomic_int storm_length;
static long storm_end;

/* Each signal sets the timer for the next, so the program gets on however slow a post is. */
static void set_timer(void) { signal_after(storm_signal, 1 + random_nanos(400 * MICROSECOND)); }

static void post_and_set_timer(int signal) {
    post(signal);
    if (nanos_on(CLOCK_MONOTONIC) > storm_end && storm_length > handled + 20) {
        storm_length = handled + 20;
    }
    if (handled < storm_length) {
        set_timer();
    }
}

/* Has a handler post to `target` this many times. On a busy machine, where that would take long,
 * the handler lowers `storm_length`. */
static void start_storm(int length, int flags) {
    handled = 0;
    storm_length = length;
    storm_end = nanos_on(CLOCK_MONOTONIC) + 2 * SECOND;
    handle(storm_signal, post_and_set_timer, flags);
    set_timer();
}

/* The blocks are too large for the thread's cache, so malloc works on its arena. */
static void churn_memory(void) {
    void *volatile blocks[16];
    for (int at = 0; at < LENGTH(blocks); at++) {
        blocks[at] = malloc(2000 + 500 * at);
    }
    for (int at = 0; at < LENGTH(blocks); at++) {
        free(blocks[at]);
    }
}

static void interrupt_every_call(void) {
    const char *name = name_of("a");
    sem_t *plain = shared(sizeof *plain);
    for (int flags = 0; flags <= SA_RESTART; flags += SA_RESTART) {
        target = unlinked(0);
        start_storm(3000, flags);
        for (int round = 0; round < WAYS || handled < storm_length; round++) {
            OK(sem_post(target));
            /* With a token there, even an interrupted wait must succeed. */
            OK(wait_long(round % WAYS, target));
            OK(sem_post(target));
            OK(sem_trywait(target));
            CHECK(VALUE(target) <= storm_length);
            sem_t *other = create(name, 0);
            OK(sem_unlink(name));
            OK(sem_close(other));
            OK(sem_init(plain, 1, 0));
            OK(sem_destroy(plain));
            churn_memory();
        }
        EQUAL(VALUE(target), storm_length);
    }
}

CASE(a_storm_of_posting_handlers_interrupts_every_call) { interrupt_every_call(); }

CASE(a_storm_of_posting_handlers_that_are_not_deferred_interrupts_every_call) {
    storm_signal = SIG_NOT_DEFERRED;
    interrupt_every_call();
}

CASE(a_storm_of_posting_handlers_feeds_the_waits_that_it_interrupts) {
    target = unlinked(0);
    for (int flags = 0; flags <= SA_RESTART; flags += SA_RESTART) {
        start_storm(2000, flags);
        for (int taken = 0; taken < storm_length; taken++) {
            OK(TEMP_FAILURE_RETRY(wait_long(taken % WAYS, target)));
        }
        EQUAL(handled, storm_length);
        EQUAL(VALUE(target), 0);
    }
}

CASE(a_storm_of_posting_handlers_interrupts_a_new_child) {
    enum { CHILDREN = 24, POSTS = 20 };
    target = unnamed(0);
    for (int child = 0; child < CHILDREN; child++) {
        storm_signal = child % 4 < 2 ? SIGALRM : SIG_NOT_DEFERRED;
        /* The first handler finds the child in malloc, or in its own first operation. */
        join(CHILD({
            start_storm(POSTS, 0);
            while (handled < POSTS) {
                child % 2 ? churn_memory() : (void)VALUE(target);
            }
        }));
    }
    EQUAL(VALUE(target), CHILDREN * POSTS);
    OK(sem_wait(target));
    OK(sem_destroy(target));
}

CASE(a_storm_of_posting_handlers_interrupts_fork) {
    target = unlinked(0);
    sem_t *forks = unlinked(0);
    start_storm(1000, 0);
    do {
        join(CHILD(OK(sem_post(forks))));
        OK(sem_wait(forks));
    } while (handled < storm_length);
    EQUAL(VALUE(target), storm_length);
}
