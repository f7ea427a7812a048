/* What a program sees of its own signal handlers, which the library defers during its calls. */

#include "harness.h"

#include <xmmintrin.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static atomic_int firsts, seconds;

static void first(__attribute__((unused)) int signal) { firsts++; }

static void second(__attribute__((unused)) int signal) { seconds++; }

static struct sigaction action_of(int signal) {
    struct sigaction action;
    OK(sigaction(signal, NULL, &action));
    return action;
}

static bool is_blocked(int signal) {
    sigset_t blocked;
    OK(pthread_sigmask(SIG_BLOCK, NULL, &blocked));
    return sigismember(&blocked, signal);
}

CASE(each_function_that_installs_a_handler_returns_the_one_before) {
    sighandler_t (*const installers[])(int, sighandler_t) = {signal, ssignal, sysv_signal, __sysv_signal, sigset};
    for (int at = 0; at < LENGTH(installers); at++) {
        CHECK(installers[at](SIGUSR1, first) == SIG_DFL);
        CHECK(action_of(SIGUSR1).sa_handler == first);
        CHECK(installers[at](SIGUSR1, second) == first);
        CHECK(installers[at](SIGUSR1, SIG_IGN) == second);
        CHECK(installers[at](SIGUSR1, first) == SIG_IGN);
        OK(raise(SIGUSR1));
        EQUAL(firsts, at + 1);
        handle(SIGUSR1, SIG_DFL, 0);
        FAILS_AS(SIG_ERR, installers[at](SIGKILL, first), EINVAL);
        FAILS_AS(SIG_ERR, installers[at](-1, first), EINVAL);
        FAILS_AS(SIG_ERR, installers[at](NSIG, first), EINVAL);
    }
    /* The new action and the old may be one variable. */
    handle(SIGUSR1, first, SA_RESTART);
    struct sigaction both = {.sa_handler = second}, *volatile alias = &both;
    OK(sigaction(SIGUSR1, &both, alias));
    CHECK(both.sa_handler == first && (both.sa_flags & (SA_RESTART | SA_SIGINFO)) == SA_RESTART);
    CHECK(sigset(SIGUSR1, SIG_HOLD) == second && is_blocked(SIGUSR1));
    exercise(unlinked(0));
}

CASE(a_child_of_vfork_leaves_its_parents_handlers_alone) {
    handle(SIGUSR1, first, 0);
    pid_t child = vfork();
    if (child == 0) {
        _exit(signal(SIGUSR1, second) != first);
    }
    join(child);
    OK(raise(SIGUSR1));
    CHECK(firsts == 1 && seconds == 0);
    exercise(unlinked(0));
}

CASE(a_program_can_have_any_number_of_handlers) {
    /* No signal comes, so any address will do. */
    for (long address = 4096; address < 8192; address++) {
        handle(SIGUSR1, (sighandler_t)address, 0);
        EQUAL((long)action_of(SIGUSR1).sa_handler, address);
    }
    handle(SIGUSR1, first, 0);
    OK(raise(SIGUSR1));
    EQUAL(firsts, 1);
    exercise(unlinked(0));
}

enum { SIGNALS = 3, VALUES = 3000 };
static atomic_int received[SIGNALS];

static void receive(int signal, siginfo_t *info, void *context) {
    CHECK(info->si_signo == signal && info->si_code == SI_QUEUE && info->si_pid == getpid());
    EQUAL(info->si_value.sival_int, received[signal - SIGRTMIN]++);
    CHECK(is_blocked(signal) && is_blocked(SIGUSR1) && is_blocked(SIGUSR2) && !is_blocked(SIGALRM));
    const sigset_t *resumed = &((ucontext_t *)context)->uc_sigmask;
    CHECK(!sigismember(resumed, signal) && sigismember(resumed, SIGUSR2));
}

static void *send_values(void *receiver) {
    for (int value = 0; value < VALUES; value++) {
        for (int at = 0; at < SIGNALS; at++) {
            OK(pthread_sigqueue(*(pthread_t *)receiver, SIGRTMIN + at, (union sigval){.sival_int = value}));
        }
        if (value % 3 == 0) {
            nap(random_nanos(100 * MICROSECOND));
        }
    }
    return NULL;
}

CASE(queued_signals_that_interrupt_calls_keep_their_values_order_and_masks) {
    sem_t *semaphore = unlinked(0);
    struct sigaction action = {.sa_sigaction = receive, .sa_flags = SA_SIGINFO};
    OK(sigaddset(&action.sa_mask, SIGUSR1));
    for (int at = 0; at < SIGNALS; at++) {
        OK(sigaction(SIGRTMIN + at, &action, NULL));
    }
    handle(SIGALRM, first, 0);
    handle(SIGUSR2, first, 0);
    OK(sighold(SIGUSR2));
    pthread_t self = pthread_self(), sender = start_thread(send_values, &self);
    long end = nanos_on(CLOCK_MONOTONIC) + 30 * SECOND;
    do {
        exercise(semaphore);
        CHECK(is_blocked(SIGUSR2) && !is_blocked(SIGUSR1) && !is_blocked(SIGALRM));
        CHECK(nanos_on(CLOCK_MONOTONIC) < end);
    } while (received[0] + received[1] + received[2] < SIGNALS * VALUES);
    join_thread(sender);
}

static sem_t *target;

static void post(__attribute__((unused)) int signal) { OK(sem_post(target)); }

/* The second signal follows the first by a random few microseconds. */
CASE(posts_from_handlers_that_are_not_deferred_leave_no_signal_blocked) {
    target = unlinked(0);
    sem_t *semaphore = unlinked(0);
    handle(SIGALRM, first, 0);
    handle(SIG_NOT_DEFERRED, post, 0);
    for (int round = 0; round < 2000; round++) {
        signal_after(SIGALRM, 20 * MICROSECOND);
        signal_after(SIG_NOT_DEFERRED, 15 * MICROSECOND + rand() % (30 * MICROSECOND));
        while (VALUE(target) <= round || firsts <= round) {
        }
        CHECK(!is_blocked(SIGALRM));
    }
    exercise(semaphore);
}

static void disturb(int signal) {
    EQUAL(_MM_GET_ROUNDING_MODE(), _MM_ROUND_NEAREST);
    _MM_SET_EXCEPTION_STATE(_MM_EXCEPT_DIV_ZERO);
    first(signal);
}

CASE(a_handler_has_its_own_floating_point_state) {
    sem_t *semaphore = unlinked(0);
    handle(SIGALRM, disturb, 0);
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    for (ualarm(1000, 1000); firsts < 100;) {
        exercise(semaphore);
        CHECK(_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP && !(_MM_GET_EXCEPTION_STATE() & _MM_EXCEPT_DIV_ZERO));
    }
}

/* glibc's function under its other name, which a library that is loaded with RTLD_DEEPBIND reaches too. */
int __sigaction(int signal, const struct sigaction *new, struct sigaction *old);
static struct sigaction chained;

static void chain(int signal) {
    ((void (*)(int, void *, void *))(void *)chained.sa_handler)(signal, NULL, NULL);
    second(signal);
}

CASE(a_handler_that_glibc_itself_installs_can_call_the_one_before) {
    sem_t *semaphore = unlinked(0);
    handle(SIGALRM, first, 0);
    OK(__sigaction(SIGALRM, &(struct sigaction){.sa_handler = chain}, &chained));
    for (ualarm(1000, 1000); seconds < 100;) {
        exercise(semaphore);
    }
    OK(sighold(SIGALRM));
    EQUAL(firsts, seconds);
}

static void fail_to_unlink(void) { FAILS(sem_unlink(name_of("missing")), ENOENT); }

/* Starts a child that makes this call to a stopped server, and returns once that has deferred a SIGUSR1. */
static pid_t child_with_a_deferred_signal(void (*call)(void)) {
    atomic_int *step = shared(sizeof *step);
    sem_t *semaphore = unlinked(0);
    pid_t child = CHILD({
        exercise(semaphore);
        *step = 1;
        while (*step == 1) {
        }
        *step = 3;
        call();
        EQUAL(firsts, 1);
    });
    exercise(unlinked(0));
    AWAIT(*step == 1);
    stop_server();
    *step = 2;
    char sleeps[64], defers[96];
    snprintf(sleeps, sizeof sleeps, "grep -q 'State.*sleeping' /proc/%d/status", child);
    snprintf(defers, sizeof defers, "grep -q 'SigBlk.*200$' /proc/%d/status", child);
    AWAIT(*step == 3 && system(sleeps) == 0);
    OK(kill(child, SIGUSR1));
    AWAIT(system(defers) == 0);
    return child;
}

static void install_again(int signal) {
    CHECK(action_of(signal).sa_handler == SIG_DFL && !is_blocked(signal));
    sysv_signal(signal, install_again);
    first(signal);
}

CASE(a_deferred_system_v_handler_can_install_itself_before_its_signal_comes_again, OURS_ONLY) {
    sysv_signal(SIGUSR1, install_again);
    pid_t child = child_with_a_deferred_signal(fail_to_unlink);
    OK(kill(child, SIGUSR1));
    resume_server();
    join(child);
}

CASE(a_process_that_has_deferred_a_signal_dies_of_sigterm, OURS_ONLY) {
    handle(SIGUSR1, first, 0);
    pid_t child = child_with_a_deferred_signal(fail_to_unlink);
    OK(kill(child, SIGTERM));
    int status;
    AWAIT(waitpid(child, &status, WNOHANG) == child);
    EQUAL(status, SIGTERM);
    resume_server();
}

static atomic_int *runs;

static void count_for_the_parent(__attribute__((unused)) int signal) { ++*runs; }

CASE(a_second_signal_kills_after_a_deferred_one_shot_handler, OURS_ONLY) {
    runs = shared(sizeof *runs);
    handle(SIGUSR1, count_for_the_parent, SA_RESETHAND);
    pid_t child = child_with_a_deferred_signal(fail_to_unlink);
    OK(kill(child, SIGUSR1));
    resume_server();
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, SIGUSR1);
    EQUAL(*runs, 1);
}

static void reap(int signal) {
    FAILS(waitpid(-1, NULL, WNOHANG), ECHILD);
    first(signal);
}

CASE(a_deferred_handler_does_not_change_the_errno_of_the_call, OURS_ONLY) {
    handle(SIGUSR1, reap, 0);
    pid_t child = child_with_a_deferred_signal(fail_to_unlink);
    resume_server();
    join(child);
}

static void expect_a_jump(void) {
    if (sigsetjmp(escape, 1) == 0) {
        fail_to_unlink();
        FAIL("no handler has jumped");
    }
}

CASE(a_deferred_handler_runs_although_a_later_one_jumps, OURS_ONLY) {
    handle(SIGUSR1, first, 0);
    for (int round = 0; round < 2; round++) {
        int later = round == 0 ? SIGALRM : SIG_NOT_DEFERRED;
        handle(later, jump, 0);
        pid_t child = child_with_a_deferred_signal(expect_a_jump);
        OK(kill(child, later));
        resume_server();
        join(child);
        handle(later, SIG_DFL, 0);
    }
}

static void expect_an_interruption(void) { FAILS(sem_wait(target), EINTR); }

CASE(a_signal_behind_a_deferred_one_with_sa_restart_interrupts_the_wait, OURS_ONLY) {
    target = unlinked(0);
    handle(SIGUSR1, first, SA_RESTART);
    handle(SIGALRM, second, 0);
    pid_t child = child_with_a_deferred_signal(expect_an_interruption);
    OK(kill(child, SIGALRM));
    resume_server();
    int status;
    AWAIT(waitpid(child, &status, WNOHANG) == child);
    EQUAL(status, 0);
}
