/* Counting, its limit, timeouts and errno. */

#include "harness.h"

static void count_down_and_up(sem_t *holds_two) {
    EQUAL(VALUE(holds_two), 2);
    OK(sem_wait(holds_two));
    OK(sem_trywait(holds_two));
    FAILS(sem_trywait(holds_two), EAGAIN);
    for (way_t way = WAIT; way < WAYS; way++) {
        EQUAL(VALUE(holds_two), way);
        OK(sem_post(holds_two));
    }
    for (way_t way = WAIT; way < WAYS; way++) {
        OK(wait_long(way, holds_two));
    }
    FAILS(sem_trywait(holds_two), EAGAIN);
}

static void overflow(sem_t *full) {
    EQUAL(VALUE(full), SEM_VALUE_MAX);
    FAILS(sem_post(full), EOVERFLOW);
    EQUAL(VALUE(full), SEM_VALUE_MAX);
    OK(sem_wait(full));
    OK(sem_post(full));
    FAILS(sem_post(full), EOVERFLOW);
}

CASE(posts_add_and_waits_take) {
    count_down_and_up(unlinked(2));
    sem_t *plain = unnamed(2);
    count_down_and_up(plain);
    OK(sem_destroy(plain));
    OK(sem_init(plain, -5, 2));
    count_down_and_up(plain);
    OK(sem_destroy(plain));
}

CASE(no_value_exceeds_sem_value_max) {
    overflow(unlinked(SEM_VALUE_MAX));
    sem_t *plain = unnamed(SEM_VALUE_MAX);
    overflow(plain);
    OK(sem_destroy(plain));
    FAILS(sem_init(plain, 1, SEM_VALUE_MAX + 1u), EINVAL);
    FAILS(sem_init(plain, 1, UINT_MAX), EINVAL);
    OPEN_FAILS(sem_open(name_of("a"), O_CREAT, 0600, SEM_VALUE_MAX + 1u), EINVAL);
    OPEN_FAILS(sem_open(name_of("a"), 0), ENOENT);
}

CASE(each_wait_blocks_until_a_post) {
    sem_t *semaphore = unlinked(0);
    for (way_t way = WAIT; way < WAYS; way++) {
        waiter_t *waiter = blocked_child(way, semaphore);
        EQUAL(VALUE(semaphore), 0);
        FAILS(sem_trywait(semaphore), EAGAIN);
        release(waiter);
        EQUAL(VALUE(semaphore), 0);
    }
}

CASE(a_wait_times_out_no_earlier_than_its_deadline) {
    sem_t *semaphore = unlinked(0);
    for (way_t way = TIMEDWAIT; way < WAYS; way++) {
        for (long nanos = MICROSECOND; nanos < 100 * MILLISECOND; nanos *= 8) {
            long deadline = nanos_on(clock_of(way)) + nanos;
            FAILS(wait_until(way, semaphore, timespec_of(deadline)), ETIMEDOUT);
            CHECK(nanos_on(clock_of(way)) >= deadline);
        }
    }
    await_counter("waiters", 0);
    exercise(semaphore);
}

CASE(a_past_deadline_still_takes_a_token) {
    sem_t *semaphore = unlinked(0);
    for (way_t way = TIMEDWAIT; way < WAYS; way++) {
        struct timespec past[] = {deadline_in(way, -1), {0, 0}, {-1, SECOND - 1}, {LONG_MIN, 0}};
        for (int at = 0; at < LENGTH(past); at++) {
            FAILS(wait_until(way, semaphore, past[at]), ETIMEDOUT);
            OK(sem_post(semaphore));
            OK(wait_until(way, semaphore, past[at]));
        }
    }
    EQUAL(VALUE(semaphore), 0);
}

CASE(the_latest_deadline_does_not_wrap) {
    sem_t *semaphore = unlinked(0);
    for (way_t way = TIMEDWAIT; way < WAYS; way++) {
        waiter_t *waiter = new_waiter(way, semaphore);
        pid_t child = CHILD({
            waiter->thread_id = gettid();
            OK(wait_until(way, semaphore, (struct timespec){LONG_MAX, SECOND - 1}));
        });
        await_blocked(waiter, 1);
        OK(sem_post(semaphore));
        join(child);
    }
}

/* POSIX allows either result while there is a token. glibc checks the arguments first. */
CASE(bad_nanoseconds_and_bad_clocks_are_invalid) {
    const long nanos[] = {-1, SECOND, 1L << 32, LONG_MAX, LONG_MIN};
    const clockid_t clocks[] = {CLOCK_PROCESS_CPUTIME_ID, CLOCK_BOOTTIME, CLOCK_TAI, -1, 1000};
    sem_t *semaphore = unlinked(0);
    for (int value = 0; value < 2; value++) {
        for (int at = 0; at < LENGTH(nanos); at++) {
            for (way_t way = TIMEDWAIT; way < WAYS; way++) {
                FAILS(wait_until(way, semaphore, (struct timespec){0, nanos[at]}), EINVAL);
            }
        }
        for (int at = 0; at < LENGTH(clocks); at++) {
            FAILS(sem_clockwait(semaphore, clocks[at], &(struct timespec){0, 0}), EINVAL);
        }
        EQUAL(VALUE(semaphore), value);
        OK(sem_post(semaphore));
    }
    exercise(semaphore);
}

#define KEEPS_ERRNO(check) (errno = EDOM, (void)(check), EQUAL(errno, EDOM))

/* glibc's sem_open may change errno when it creates, so that call is left out. */
CASE(success_leaves_errno_alone) {
    const char *name = name_of("a");
    sem_t *plain = shared(sizeof *plain);
    KEEPS_ERRNO(OK(sem_init(plain, 1, 0)));
    join(CHILD(KEEPS_ERRNO(OK(sem_post(plain)))));
    KEEPS_ERRNO(OK(sem_trywait(plain)));
    KEEPS_ERRNO(VALUE(plain));
    for (way_t way = WAIT; way < WAYS; way++) {
        waiter_t *waiter = new_waiter(way, plain);
        pid_t child = CHILD(KEEPS_ERRNO(run_waiter(waiter)));
        await_blocked(waiter, 1);
        KEEPS_ERRNO(OK(sem_post(plain)));
        join(child);
        OK(waiter->result);
        KEEPS_ERRNO(OK(sem_post(plain)));
        KEEPS_ERRNO(OK(wait_long(way, plain)));
    }
    KEEPS_ERRNO(OK(sem_destroy(plain)));

    sem_t *named = create(name, 0);
    KEEPS_ERRNO(OK(sem_close(named)));
    KEEPS_ERRNO(OPENS(sem_open(name, 0)));
    KEEPS_ERRNO(OK(sem_unlink(name)));
}

CASE(private_semaphores_need_no_server, NO_SERVER) {
    sem_t semaphore;
    FAILS(sem_init(&semaphore, 0, SEM_VALUE_MAX + 1u), EINVAL);
    OK(sem_init(&semaphore, 0, SEM_VALUE_MAX));
    overflow(&semaphore);
    OK(sem_destroy(&semaphore));

    OK(sem_init(&semaphore, 0, 2));
    count_down_and_up(&semaphore);
    for (way_t way = WAIT; way < WAYS; way++) {
        waiter_t *waiter = blocked_thread(run_waiter, way, &semaphore);
        OK(pthread_cancel(waiter->thread));
        CHECK(join_thread(waiter->thread) == PTHREAD_CANCELED);

        release(blocked_thread(run_waiter, way, &semaphore));
    }
    FAILS(wait_until(TIMEDWAIT, &semaphore, deadline_in(TIMEDWAIT, MILLISECOND)), ETIMEDOUT);
    join(CHILD(OK(sem_post(&semaphore))));
    EQUAL(VALUE(&semaphore), 0);
    OK(sem_destroy(&semaphore));
}

CASE(memory_holds_a_shared_semaphore_and_then_a_private_one) {
    sem_t *semaphore = unnamed(3);
    exercise(semaphore);
    OK(sem_destroy(semaphore));
    OK(sem_init(semaphore, 0, 1));
    await_counter("semaphores", 0);
    OK(sem_trywait(semaphore));
    FAILS(sem_trywait(semaphore), EAGAIN);
    OK(sem_destroy(semaphore));
}
