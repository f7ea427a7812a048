/* Handlers that leave a call by longjmp at a random moment. FEW_THREADS makes a leak of the server's
 * places show. */

/* With this, glibc refuses a jump down the stack. */
#undef _FORTIFY_SOURCE

#include "harness.h"

static void expect_cancellation_enabled(void) {
    int state;
    OK(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state));
    EQUAL(state, PTHREAD_CANCEL_ENABLE);
}

/* glibc too loses a token if the jump comes between its taking and the count, but that is a few
 * instructions and not a request. */
CASE(jumps_at_random_moments_lose_next_to_no_token, FEW_THREADS) {
    enum { JUMPS = 2000 };
    static volatile int taken, jumps, posted;
    sem_t *semaphore = unlinked(0);
    handle(SIGALRM, jump, 0);
    for (; jumps < JUMPS; jumps++) {
        OK(sem_post(semaphore));
        posted++;
        if (sigsetjmp(escape, 1) == 0) {
            ualarm(1 + rand() % 100, 0);
            while ((jumps % 2 ? sem_wait : sem_trywait)(semaphore) == 0) {
                taken++;
            }
            for (;;) {
                pause();
            }
        }
    }
    CHECK(taken + VALUE(semaphore) <= posted);
    CHECK(taken + VALUE(semaphore) >= posted - JUMPS / 50);
    OK(sem_post(semaphore));
    OK(sem_wait(semaphore));
}

/* The same where every wait finds a token, and the program works for a while with each. */
static void jump_out_of_waits(int flags) {
    enum { JUMPS = 2000, TOKENS = 1 << 30 };
    static volatile int taken, jumps;
    sem_t *semaphore = unlinked(TOKENS);
    handle(SIGALRM, jump, flags);
    for (; jumps < JUMPS; jumps++) {
        if (sigsetjmp(escape, 1) == 0) {
            for (signal_after(SIGALRM, 1 + rand() % (400 * MICROSECOND));;) {
                OK((jumps % 2 ? sem_wait : sem_trywait)(semaphore));
                taken++;
                long end = nanos_on(CLOCK_MONOTONIC) + 40 * MICROSECOND;
                while (nanos_on(CLOCK_MONOTONIC) < end) {
                }
            }
        }
        expect_cancellation_enabled();
    }
    int lost = TOKENS - taken - VALUE(semaphore);
    lost >= 0 && lost <= JUMPS / 50 ? (void)0 : FAIL("%d tokens are lost", lost);
    OK(sem_post(semaphore));
    OK(sem_wait(semaphore));
}

CASE(jumps_out_of_waits_lose_next_to_no_token, FEW_THREADS) { jump_out_of_waits(0); }

/* From such a stack glibc's longjmp runs no cleanup handlers. */
CASE(jumps_from_an_alternate_stack_inside_the_threads_own_lose_next_to_no_token, FEW_THREADS) {
    char stack[1 << 17];
    OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
    jump_out_of_waits(SA_ONSTACK);
    OK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
}

static void jump_out_of_posts(int signal) {
    static volatile int jumps, posted;
    sem_t *semaphore = unlinked(0);
    handle(signal, jump, 0);
    for (; jumps < 200; jumps++) {
        if (sigsetjmp(escape, 1) == 0) {
            for (signal_after(signal, (1 + rand() % 100) * MICROSECOND);; posted++) {
                OK(sem_post(semaphore));
            }
        }
    }
    CHECK(posted <= VALUE(semaphore) && VALUE(semaphore) <= posted + jumps);
    exercise(semaphore);
    expect_cancellation_enabled();
}

CASE(jumps_out_of_posts_take_no_place_from_other_processes, FEW_THREADS) {
    atomic_int *finished = shared(sizeof *finished);
    sem_t *hold = unnamed(0);
    enum { CHILDREN = 6 };
    for (int child = 0; child < CHILDREN; child++) {
        CHILD(jump_out_of_posts(SIGALRM); ++*finished; OK(sem_wait(hold)));
        AWAIT(*finished > child);
    }
    for (int child = 0; child < CHILDREN; child++) {
        OK(sem_post(hold));
    }
    join_all();
    OK(sem_destroy(hold));
}

CASE(jumps_that_are_not_deferred_leave_the_process_able_to_go_on, FEW_THREADS) {
    jump_out_of_posts(SIG_NOT_DEFERRED);
    /* The thread is in no call any more, so this handler runs at once. */
    handle(SIGUSR1, jump, 0);
    if (sigsetjmp(escape, 1) == 0) {
        OK(raise(SIGUSR1));
        FAIL("the handler has not run");
    }
}

static sigjmp_buf back;

/* A handler that switches between coroutines jumps away, and later back. */
static void jump_and_come_back(int signal) {
    if (sigsetjmp(back, 1) == 0) {
        jump(signal);
    }
}

CASE(a_wait_that_a_handler_leaves_and_comes_back_to_takes_one_token) {
    enum { TOKENS = 1 << 30 };
    static volatile int jumps, taken;
    sem_t *semaphore = unlinked(TOKENS);
    OK(sem_post(semaphore));
    handle(SIGALRM, jump_and_come_back, 0);
    if (sigsetjmp(escape, 1) != 0) {
        jumps++;
        siglongjmp(back, 1);
    }
    /* The waits run far down the stack, so that their frames outlast the jump. */
    *(volatile char *)alloca(1 << 18) = 0;
    for (volatile int round = 0; round < 200; round++) {
        for (signal_after(SIGALRM, 1 + rand() % (100 * MICROSECOND)); jumps <= round; taken++) {
            OK(sem_wait(semaphore));
        }
    }
    EQUAL(VALUE(semaphore), TOKENS + 1 - taken);
}
