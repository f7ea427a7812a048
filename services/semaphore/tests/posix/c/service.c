/* What happens when the server is missing, stops or goes. failures.rs drives the roles. */

#include "harness.h"

#include <dirent.h>

/* The server resumes only after these waits, so one that lasts until then never ends. */
CASE(a_wait_times_out_while_the_server_is_stopped_and_loses_no_token, OURS_ONLY) {
    sem_t *empty = unnamed(0), *full = unnamed(1);
    stop_server();
    FAILS(wait_until(TIMEDWAIT, empty, deadline_in(TIMEDWAIT, 500 * MILLISECOND)), ETIMEDOUT);
    FAILS(wait_until(TIMEDWAIT, full, deadline_in(TIMEDWAIT, MILLISECOND)), ETIMEDOUT);
    join(CHILD(FAILS(wait_until(TIMEDWAIT, full, deadline_in(TIMEDWAIT, MILLISECOND)), ETIMEDOUT)));
    resume_server();
    EQUAL(VALUE(empty), 0);
    EQUAL(VALUE(full), 1);
    exercise(full);
}

static void ignore(__attribute__((unused)) int signal) {}

static void *post_until_cancelled(void *semaphore) {
    for (;;) {
        OK(sem_post(semaphore));
        pthread_testcancel();
    }
}

CASE(signals_cancellation_and_deadlines_end_waits_on_a_stopped_server_with_a_full_queue, OURS_ONLY) {
    sem_t *full = unnamed(1), *busy = unnamed(0);
    exercise(busy);
    handle(SIGALRM, ignore, 0);
    stop_server();

    ualarm(10000, 10000);
    FAILS(sem_wait(full), EINTR);
    ualarm(0, 0);

    waiter_t *cancelled = new_waiter(WAIT, full);
    cancelled->thread = start_thread(run_waiter, cancelled);
    nap(10 * MILLISECOND);
    OK(pthread_cancel(cancelled->thread));
    CHECK(join_thread(cancelled->thread) == PTHREAD_CANCELED);

    pthread_t poster = start_thread(post_until_cancelled, busy);
    nap(200 * MILLISECOND);
    FAILS(wait_until(TIMEDWAIT, full, deadline_in(TIMEDWAIT, MILLISECOND)), ETIMEDOUT);
    OK(pthread_cancel(poster));
    resume_server();
    join_thread(poster);
    EQUAL(VALUE(full), 1);
}

ROLE(fail_to_reach_the_server) {
    errno = 0;
    if (strcmp(arguments[0], "sem_open") == 0) {
        CHECK(sem_open(name_of("a"), O_CREAT, 0600, 1) == SEM_FAILED);
    } else if (strcmp(arguments[0], "sem_unlink") == 0) {
        EQUAL(sem_unlink(name_of("a")), -1);
    } else {
        OK(strcmp(arguments[0], "sem_init"));
        EQUAL(sem_init(shared(sizeof(sem_t)), 1, 1), -1);
    }
    CHECK(errno != 0);
}

/* A program would try again after any of these. */
static bool is_final(int error) {
    return error != 0 && error != EINTR && error != EAGAIN && error != ETIMEDOUT;
}

/* Blocks a thread and a process in each way of waiting, until the server goes. */
ROLE(outlive_the_server) {
    sem_t *named = unlinked(0), *plain = unnamed(0);
    waiter_t *waiters[2 * WAYS];
    /* After this its posts need not wait for the server. */
    exercise(named);
    for (way_t way = WAIT; way < WAYS; way++) {
        waiter_t *in_child = waiters[way] = new_waiter(way, named);
        CHILD(run_waiter(in_child));
    }
    for (way_t way = WAIT; way < WAYS; way++) {
        start_thread(run_waiter, waiters[WAYS + way] = new_waiter(way, plain));
    }
    for (int at = 0; at < LENGTH(waiters); at++) {
        AWAIT(waiters[at]->has_returned);
        EQUAL(waiters[at]->result, -1);
        CHECK(is_final(waiters[at]->error));
    }
    join_all();
    CHECK(sem_post(named) == -1 && is_final(errno));
    CHECK(sem_wait(named) == -1 && is_final(errno));
    CHECK(sem_trywait(plain) == -1 && is_final(errno));
    CHECK(sem_getvalue(plain, &(int){0}) == -1 && is_final(errno));
    join(CHILD(CHECK(sem_post(named) == -1 && is_final(errno))));
}

/* Uses a semaphore in each of so many generations of processes. */
static void descend(int generations) {
    exercise(unlinked(0));
    if (generations > 1) {
        join(CHILD(descend(generations - 1)));
    }
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder)) {
        count++;
    }
    OK(closedir(folder));
    return count;
}

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (int letter; (letter = getc(maps)) != EOF;) {
        count += letter == '\n';
    }
    OK(fclose(maps));
    return count;
}

/* Runs an operation that lasts until its server goes, with each of so many servers. */
static void outlive(int servers, int (*operation)(sem_t *)) {
    sem_t *semaphore = shared(sizeof *semaphore);
    int descriptors = 0, mappings = 0;
    for (; servers > 0; servers--) {
        AWAIT(sem_init(semaphore, 1, 0) == 0);
        CHECK(descriptors == 0 || count_descriptors() == descriptors);
        descriptors = count_descriptors();
        CHECK(mappings == 0 || count_mappings() == mappings);
        mappings = count_mappings();
        CHECK(operation(semaphore) == -1 && is_final(errno));
    }
    AWAIT(sem_init(semaphore, 1, 0) == 0);
}

ROLE(outlive_many_servers) {
    outlive(atoi(arguments[0]), sem_wait);
    descend(6);
}

static int post_until_failure(sem_t *semaphore) {
    int result;
    while ((result = sem_post(semaphore)) == 0) {
    }
    return result;
}

ROLE(post_to_many_servers) { outlive(atoi(arguments[0]), post_until_failure); }
