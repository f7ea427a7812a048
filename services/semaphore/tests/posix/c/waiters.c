/* Which waiter a post reaches, when some cannot run or others are more urgent. */

#include "harness.h"

#include <sched.h>

static void stop(pid_t child) {
    int status;
    OK(kill(child, SIGSTOP));
    EQUAL(waitpid(child, &status, WUNTRACED), child);
}

static waiter_t *another_blocked_child(sem_t *semaphore, int waiters) {
    waiter_t *waiter = new_waiter(WAIT, semaphore);
    waiter->child = CHILD(run_waiter(waiter));
    await_blocked(waiter, waiters);
    return waiter;
}

CASE(a_stopped_waiter_keeps_no_token_from_others) {
    sem_t *semaphore = unlinked(0);
    for (way_t way = WAIT; way < WAYS; way++) {
        waiter_t *stopped = blocked_child(way, semaphore);
        waiter_t *behind = another_blocked_child(semaphore, 2);
        stop(stopped->child);
        release(behind);
        OK(sem_post(semaphore));
        join(CHILD(OK(sem_trywait(semaphore))));
        OK(kill(stopped->child, SIGCONT));
        release(stopped);
    }
}

CASE(a_waiter_that_leaves_by_longjmp_keeps_no_token_from_others) {
    sem_t *semaphore = unlinked(0);
    atomic_bool *has_jumped = shared(sizeof *has_jumped);
    waiter_t *leaver = new_waiter(WAIT, semaphore);
    handle(SIGUSR1, jump, 0);
    leaver->child = CHILD({
        if (sigsetjmp(escape, 1) == 0) {
            run_waiter(leaver);
        }
        *has_jumped = true;
        AWAIT(!*has_jumped);
        exercise(semaphore);
    });
    await_blocked(leaver, 1);
    OK(kill(leaver->child, SIGUSR1));
    AWAIT(*has_jumped);
    release(blocked_child(WAIT, semaphore));
    *has_jumped = false;
    join(leaver->child);
}

CASE(the_token_of_a_killed_waiter_goes_to_another) {
    sem_t *semaphore = unlinked(0);
    waiter_t *killed = blocked_child(WAIT, semaphore);
    waiter_t *behind = another_blocked_child(semaphore, 2);
    OK(kill(killed->child, SIGKILL));
    join_killed(killed->child);
    release(behind);
}

CASE(waiters_wake_by_priority_and_then_in_order, REAL_TIME) {
    static const int priorities[] = {10, 20, 10, 30, 20}, order[] = {3, 1, 4, 0, 2};
    sem_t *semaphore = unlinked(0);
    waiter_t *waiters[LENGTH(priorities)];
    for (int at = 0; at < LENGTH(priorities); at++) {
        waiter_t *waiter = waiters[at] = new_waiter(WAIT, semaphore);
        struct sched_param priority = {.sched_priority = priorities[at]};
        waiter->child = CHILD(OK(sched_setscheduler(0, SCHED_FIFO, &priority)); run_waiter(waiter));
        await_blocked(waiter, at + 1);
    }
    for (int at = 0; at < LENGTH(order); at++) {
        OK(sem_post(semaphore));
        AWAIT(waiters[order[at]]->has_returned);
        OK(waiters[order[at]]->result);
    }
    join_all();
}

/* FEW_THREADS gives the server room for eight operations at once. */
CASE(more_threads_wait_than_the_server_has_places, FEW_THREADS) {
    sem_t *semaphore = unlinked(0);
    waiter_t *waiters[24];
    for (int at = 0; at < LENGTH(waiters); at++) {
        waiters[at] = new_waiter(WAIT, semaphore);
        waiters[at]->thread = start_thread(run_waiter, waiters[at]);
    }
    for (int at = 0; at < LENGTH(waiters); at++) {
        await_blocked(waiters[at], LENGTH(waiters));
    }
    /* They sleep, so only this thread gives up its core. */
    struct rusage before, after;
    OK(getrusage(RUSAGE_SELF, &before));
    nap(100 * MILLISECOND);
    OK(getrusage(RUSAGE_SELF, &after));
    CHECK(after.ru_nvcsw - before.ru_nvcsw < LENGTH(waiters));
    for (int at = 0; at < LENGTH(waiters); at++) {
        OK(sem_post(semaphore));
    }
    for (int at = 0; at < LENGTH(waiters); at++) {
        join_thread(waiters[at]->thread);
        OK(waiters[at]->result);
    }
}

static void *lock_often(void *semaphore) {
    for (int round = 0; round < 300; round++) {
        OK(sem_wait(semaphore));
        OK(sem_post(semaphore));
    }
    return NULL;
}

CASE(the_places_of_a_burst_of_threads_come_back, FEW_THREADS) {
    sem_t *busy = unnamed(16), *hold = unnamed(0);
    pthread_t threads[16];
    for (int at = 0; at < LENGTH(threads); at++) {
        threads[at] = start_thread(lock_often, busy);
    }
    for (int at = 0; at < LENGTH(threads); at++) {
        join_thread(threads[at]);
    }
    /* Each of these processes takes a place. */
    waiter_t *others[6];
    for (int at = 0; at < LENGTH(others); at++) {
        others[at] = another_blocked_child(hold, at + 1);
    }
    for (int at = 0; at < LENGTH(others); at++) {
        OK(sem_post(hold));
    }
    join_all();
    for (int at = 0; at < LENGTH(others); at++) {
        OK(others[at]->result);
    }
}
