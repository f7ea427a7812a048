/* Many threads, and their cancellation. */

#include "harness.h"

static sem_t *semaphore;

enum { TURNS = 100 };
static volatile long protected;

static void *take_turns(void *unused) {
    for (int turn = 0; turn < TURNS; turn++) {
        OK(wait_long(turn % WAYS, semaphore));
        long before = protected;
        if (turn % 16 == 0) {
            nap(MICROSECOND);
        }
        protected = before + 1;
        OK(sem_post(semaphore));
    }
    return unused;
}

static void run_threads(int count, void *(*routine)(void *)) {
    pthread_t threads[count];
    for (int at = 0; at < count; at++) {
        threads[at] = start_thread(routine, NULL);
    }
    for (int at = 0; at < count; at++) {
        join_thread(threads[at]);
    }
}

CASE(threads_exclude_each_other) {
    semaphore = unlinked(1);
    run_threads(32, take_turns);
    EQUAL(protected, 32 * TURNS);
    EQUAL(VALUE(semaphore), 1);
}

CASE(hundreds_of_threads_wait_at_once) {
    enum { THREADS = 300 };
    semaphore = unlinked(0);
    waiter_t *waiters[THREADS];
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++) {
        waiters[at] = new_waiter(at % WAYS, semaphore);
        threads[at] = start_thread(run_waiter, waiters[at]);
    }
    await_blocked(waiters[THREADS - 1], THREADS);
    for (int at = 0; at < THREADS; at++) {
        OK(sem_post(semaphore));
    }
    for (int at = 0; at < THREADS; at++) {
        join_thread(threads[at]);
        OK(waiters[at]->result);
    }
    EQUAL(VALUE(semaphore), 0);
}

static void *post_once(void *target) {
    OK(sem_post(target));
    return NULL;
}

CASE(thousands_of_threads_come_and_go) {
    semaphore = unlinked(0);
    for (int round = 0; round < 2000; round++) {
        pthread_t thread = start_thread(post_once, semaphore);
        OK(sem_wait(semaphore));
        join_thread(thread);
    }
    EQUAL(VALUE(semaphore), 0);
}

static void *open_post_and_close(void *unused) {
    const char *name = name_of("a");
    for (int turn = 0; turn < TURNS; turn++) {
        sem_t *opened = OPENS(sem_open(name, O_CREAT, 0600, 0));
        CHECK(OPENS(sem_open(name, 0)) == opened);
        OK(sem_close(opened));
        OK(sem_post(opened));
        OK(sem_close(opened));
    }
    return unused;
}

CASE(threads_open_and_close_one_name) {
    run_threads(8, open_post_and_close);
    semaphore = OPENS(sem_open(name_of("a"), 0));
    EQUAL(VALUE(semaphore), 8 * TURNS);
    exercise(semaphore);
    OK(sem_unlink(name_of("a")));
    OK(sem_close(semaphore));
    await_counter("semaphores", 0);
}

/* POSIX allows this, though the post that ended the wait may not have returned yet. */
CASE(a_waiter_destroys_and_unmaps_the_semaphore_at_once) {
    for (int round = 0; round < 300; round++) {
        sem_t *brief = unnamed(0);
        pthread_t thread = start_thread(post_once, brief);
        OK(sem_wait(brief));
        OK(sem_destroy(brief));
        OK(munmap(brief, sizeof *brief));
        join_thread(thread);
    }
}

static atomic_int cleanups;

static void clean_up(void *unused) {
    (void)unused;
    exercise(semaphore);
    cleanups++;
}

static void *wait_with_cleanup(void *waiter) {
    pthread_cleanup_push(clean_up, NULL);
    run_waiter(waiter);
    pthread_cleanup_pop(false);
    return NULL;
}

CASE(a_cancelled_waiter_cleans_up_and_takes_nothing) {
    semaphore = unlinked(0);
    for (way_t way = WAIT; way < WAYS; way++) {
        waiter_t *waiter = blocked_thread(wait_with_cleanup, way, semaphore);
        OK(pthread_cancel(waiter->thread));
        CHECK(join_thread(waiter->thread) == PTHREAD_CANCELED);
        CHECK(!waiter->has_returned);
        EQUAL(cleanups, way + 1);
        await_counter("waiters", 0);
        EQUAL(VALUE(semaphore), 0);
    }
}

static void *wait_uncancellably(void *waiter) {
    OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL));
    return run_waiter(waiter);
}

CASE(a_waiter_that_disabled_cancellation_waits_on) {
    waiter_t *waiter = blocked_thread(wait_uncancellably, WAIT, unlinked(0));
    OK(pthread_cancel(waiter->thread));
    await_blocked(waiter, 1);
    OK(sem_post(waiter->semaphore));
    CHECK(join_thread(waiter->thread) == NULL);
    OK(waiter->result);
}

static void *work_while_cancelled(void *waiter) {
    OK(pthread_cancel(pthread_self()));
    OK(sem_post(semaphore));
    OK(sem_post(semaphore));
    OK(sem_trywait(semaphore));
    EQUAL(VALUE(semaphore), 1);
    return run_waiter(waiter);
}

/* glibc's sem_clockwait acts on a cancellation only when it blocks, so it is left out. */
CASE(a_pending_cancellation_acts_in_a_wait_and_not_before) {
    semaphore = unnamed(0);
    for (way_t way = WAIT; way <= TIMEDWAIT; way++) {
        waiter_t *waiter = new_waiter(way, semaphore);
        join(CHILD({
            CHECK(join_thread(start_thread(work_while_cancelled, waiter)) == PTHREAD_CANCELED);
        }));
        CHECK(waiter->thread_id && !waiter->has_returned);
        EQUAL(VALUE(semaphore), 1);
        OK(sem_wait(semaphore));
    }
    OK(sem_destroy(semaphore));
}

static atomic_bool has_posted;

/* A handler that writes to a pipe is a cancellation point too. */
static void test_cancel(__attribute__((unused)) int signal) { pthread_testcancel(); }

static void *post_and_take(void *unused) {
    for (int value;; has_posted = true) {
        OK(sem_post(semaphore));
        OK(sem_getvalue(semaphore, &value));
        OK(sem_trywait(semaphore));
    }
    return unused;
}

CASE(a_thread_can_be_cancelled_in_a_handler_that_interrupts_a_call) {
    semaphore = unnamed(0);
    for (int round = 0; round < 40; round++) {
        int signal = round < 20 ? SIGUSR1 : SIG_NOT_DEFERRED;
        handle(signal, test_cancel, 0);
        has_posted = false;
        pthread_t poster = start_thread(post_and_take, NULL);
        AWAIT(has_posted);
        OK(pthread_cancel(poster));
        void *result;
        AWAIT(pthread_kill(poster, signal) <= ESRCH && pthread_tryjoin_np(poster, &result) == 0);
        CHECK(result == PTHREAD_CANCELED);
        exercise(semaphore);
    }
}
