/* Waits that end early while posts arrive. No token is lost, and none is invented. */

#include "harness.h"

typedef struct {
    atomic_long taken, given_up;
    atomic_bool should_stop;
} tally_t;

static void ignore(int signal) { (void)signal; }

static void take_until_stopped(sem_t *semaphore, tally_t *tally, way_t way, long limit, int error) {
    while (!tally->should_stop) {
        if (wait_until(way, semaphore, deadline_in(way, random_nanos(limit))) == 0) {
            tally->taken++;
        } else {
            EQUAL(errno, error);
            tally->given_up++;
        }
    }
}

static bool needs_more(const tally_t *tally) {
    return tally->taken < 2000 || tally->given_up < 500;
}

CASE(timeouts_race_posts) {
    sem_t *semaphore = unlinked(0);
    tally_t *tally = shared(sizeof *tally);
    for (way_t way = TIMEDWAIT; way < WAYS; way++) {
        CHILD(take_until_stopped(semaphore, tally, way, 500 * MICROSECOND, ETIMEDOUT));
    }
    long posts = 0;
    for (; needs_more(tally); posts++) {
        OK(sem_post(semaphore));
        nap(random_nanos(500 * MICROSECOND));
    }
    tally->should_stop = true;
    join_all();
    await_counter("clients", 1);
    EQUAL(tally->taken + VALUE(semaphore), posts);
}

CASE(interruptions_race_posts) {
    sem_t *semaphore = unlinked(0);
    tally_t *tally = shared(sizeof *tally);
    handle(SIGUSR1, ignore, 0);
    pid_t child = CHILD(take_until_stopped(semaphore, tally, WAIT, SECOND, EINTR));
    long posts = 0;
    for (; needs_more(tally); posts++) {
        OK(kill(child, SIGUSR1));
        OK(sem_post(semaphore));
        nap(random_nanos(500 * MICROSECOND));
        OK(kill(child, SIGUSR1));
        nap(random_nanos(500 * MICROSECOND));
    }
    tally->should_stop = true;
    OK(sem_post(semaphore));
    join(child);
    await_counter("clients", 1);
    EQUAL(tally->taken + VALUE(semaphore), posts + 1);
}

CASE(cancellations_race_posts) {
    sem_t *semaphore = unlinked(0);
    for (int round = 0; round < 400; round++) {
        waiter_t waiter = {.semaphore = semaphore, .way = round / 2 % WAYS};
        pthread_t thread = start_thread(run_waiter, &waiter);
        nap(random_nanos(MILLISECOND));
        OK(round % 2 ? sem_post(semaphore) : pthread_cancel(thread));
        OK(round % 2 ? pthread_cancel(thread) : sem_post(semaphore));
        join_thread(thread);
        OK(waiter.result);
        if (!waiter.has_returned) {
            OK(sem_wait(semaphore));
        }
        EQUAL(VALUE(semaphore), 0);
    }
}

enum { VICTIMS = 16 };

static void start_blocked_victims(sem_t *semaphore, pid_t victims[VICTIMS]) {
    for (int at = 0; at < VICTIMS; at++) {
        waiter_t *waiter = new_waiter(at % WAYS, semaphore);
        victims[at] = CHILD(run_waiter(waiter), FAIL("the wait returned"));
        await_blocked(waiter, at + 1);
    }
}

/* Checks the value once the victims are dead and the server knows it. */
static void expect_after_deaths(sem_t *semaphore, const pid_t victims[VICTIMS], int value) {
    for (int at = 0; at < VICTIMS; at++) {
        join_killed(victims[at]);
    }
    await_counter("clients", 1);
    EQUAL(VALUE(semaphore), value);
    exercise(semaphore);
}

CASE(posts_right_after_the_waiters_are_killed_are_kept) {
    sem_t *semaphore = unlinked(0);
    pid_t victims[VICTIMS];
    start_blocked_victims(semaphore, victims);
    for (int at = 0; at < VICTIMS; at++) {
        OK(kill(victims[at], SIGKILL));
    }
    for (int posts = 0; posts < VICTIMS / 2; posts++) {
        OK(sem_post(semaphore));
    }
    expect_after_deaths(semaphore, victims, VICTIMS / 2);
}

/* Stopping them holds the race open: the posts come first, yet no wait returns. */
CASE(posts_to_waiters_that_never_run_again_are_kept) {
    sem_t *semaphore = unlinked(0);
    pid_t victims[VICTIMS];
    start_blocked_victims(semaphore, victims);
    for (int at = 0; at < VICTIMS; at++) {
        OK(kill(victims[at], SIGSTOP));
        OK(waitid(P_PID, victims[at], &(siginfo_t){0}, WSTOPPED));
    }
    for (int at = 0; at < VICTIMS; at++) {
        OK(sem_post(semaphore));
    }
    for (int at = 0; at < VICTIMS; at++) {
        OK(kill(victims[at], SIGKILL));
    }
    expect_after_deaths(semaphore, victims, VICTIMS);
}

CASE(a_token_stays_taken_when_its_taker_is_killed) {
    sem_t *semaphore = unlinked(0);
    pid_t victims[VICTIMS];
    for (int at = 0; at < VICTIMS; at++) {
        bool should_block = at < VICTIMS / 2;
        waiter_t *waiter = new_waiter(at % WAYS, semaphore);
        if (!should_block) {
            OK(sem_post(semaphore));
        }
        victims[at] = CHILD(run_waiter(waiter), raise(SIGKILL));
        if (should_block) {
            await_blocked(waiter, 1);
            OK(sem_post(semaphore));
        }
        AWAIT(waiter->has_returned);
        OK(waiter->result);
    }
    expect_after_deaths(semaphore, victims, 0);
}

CASE(kills_at_random_moments_race_posts) {
    enum { ROUNDS = 40, POSTS = 20 };
    sem_t *semaphores[ROUNDS];
    tally_t *tallies = shared(ROUNDS * sizeof *tallies);
    for (int round = 0; round < ROUNDS; round++) {
        sem_t *semaphore = semaphores[round] = unnamed(0);
        pid_t victim = CHILD(take_until_stopped(semaphore, &tallies[round], WAIT, SECOND, 0));
        OK(sem_post(semaphore));
        AWAIT(tallies[round].taken);
        pid_t killer = CHILD(nap(random_nanos(MILLISECOND)), OK(kill(victim, SIGKILL)));
        for (int posts = 1; posts < POSTS; posts++) {
            OK(sem_post(semaphore));
            nap(random_nanos(100 * MICROSECOND));
        }
        join(killer);
        join_killed(victim);
    }
    await_counter("clients", 1);
    for (int round = 0; round < ROUNDS; round++) {
        /* The victim may have died between taking a token and counting it. */
        long missing = POSTS - tallies[round].taken - VALUE(semaphores[round]);
        if (missing != 0) {
            EQUAL(missing, 1);
        }
        OK(sem_destroy(semaphores[round]));
    }
}
