/* fork, exec, descriptors, and processes that share only a file. */

#include "harness.h"

static void ping(sem_t *there, sem_t *back) {
    for (int round = 0; round < 200; round++) {
        OK(sem_post(there));
        OK(sem_wait(back));
    }
}

static void play_with_a_child(sem_t *there, sem_t *back) {
    pid_t child = CHILD(OK(sem_wait(there)), ping(back, there));
    ping(there, back);
    OK(sem_post(there));
    join(child);
    EQUAL(VALUE(there), 0);
    EQUAL(VALUE(back), 0);
}

CASE(a_child_inherits_named_semaphores) {
    const char *name = name_of("a");
    sem_t *named = create(name, 0);
    play_with_a_child(named, unlinked(0));
    CHECK(OPENS(sem_open(name, 0)) == named);
    join(CHILD({
        CHECK(OPENS(sem_open(name, 0)) == named);
        for (int opens = 3; opens > 0; opens--) {
            exercise(named);
            OK(sem_close(named));
        }
        FAILS(sem_close(named), EINVAL);
    }));
    OK(sem_unlink(name));
    exercise(named);
}

CASE(a_child_shares_unnamed_semaphores) {
    sem_t *there = unnamed(0), *back = unnamed(0);
    play_with_a_child(there, back);
    join(CHILD(OK(sem_destroy(there))));
    OK(sem_destroy(back));
}

CASE(a_child_keeps_what_its_parent_closes_at_once) {
    for (int round = 0; round < 20; round++) {
        sem_t *semaphore = unlinked(round);
        atomic_bool *is_closed = shared(sizeof *is_closed);
        pid_t child = CHILD({
            AWAIT(*is_closed);
            EQUAL(VALUE(semaphore), round);
            exercise(semaphore);
        });
        OK(sem_close(semaphore));
        *is_closed = true;
        join(child);
    }
}

CASE(a_child_keeps_what_its_parent_leaves_by_exiting_at_once) {
    enum { FAMILIES = 10 };
    atomic_bool *are_gone = shared(sizeof *are_gone);
    atomic_int *orphans = shared(sizeof *orphans);
    for (int family = 0; family < FAMILIES; family++) {
        join(CHILD({
            sem_t *semaphore = unlinked(family);
            CHILD({
                AWAIT(*are_gone);
                EQUAL(VALUE(semaphore), family);
                exercise(semaphore);
                ++*orphans;
            });
        }));
    }
    await_counter("clients", FAMILIES);
    *are_gone = true;
    join_all();
    EQUAL(*orphans, FAMILIES);
}

CASE(descendants_inherit_through_children_that_do_nothing) {
    sem_t *named = unlinked(0), *plain = unnamed(0);
    CHILD(CHILD(CHILD(OK(sem_post(named)), OK(sem_wait(plain)), OK(sem_post(named)))));
    OK(sem_wait(named));
    OK(sem_post(plain));
    OK(sem_wait(named));
    join_all();
    OK(sem_destroy(plain));
}

static atomic_bool should_stop;

static void *keep_busy(void *unused) {
    while (!should_stop) {
        sem_t *own = unlinked(0);
        exercise(own);
        OK(sem_close(own));
    }
    return unused;
}

/* The children make only calls that are safe after a threaded program has forked. */
CASE(a_threaded_program_forks) {
    sem_t *done = unlinked(0);
    waiter_t *waiter = blocked_thread(run_waiter, WAIT, unlinked(0));
    pthread_t busy[] = {start_thread(keep_busy, NULL), start_thread(keep_busy, NULL)};
    for (int round = 0; round < 20; round++) {
        pid_t child = CHILD(OK(sem_post(done)));
        OK(sem_wait(done));
        join(child);
    }
    should_stop = true;
    join_thread(busy[0]);
    join_thread(busy[1]);

    /* No child took the blocked thread's place in the queue with it. */
    await_blocked(waiter, 1);
    join(CHILD(OK(sem_post(waiter->semaphore))));
    join_thread(waiter->thread);
    OK(waiter->result);
    EQUAL(VALUE(waiter->semaphore), 0);
}

static int open_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 4096; descriptor++) {
        count += fcntl(descriptor, F_GETFD) >= 0;
    }
    return count;
}

ROLE(after_exec) {
    EQUAL(open_descriptors(), atoi(arguments[0]));
    sem_t *semaphore = OPENS(sem_open(name_of("a"), 0));
    /* The process has the same id, but what it had open is closed. */
    await_counter("semaphores", 1);
    EQUAL(VALUE(semaphore), 1);
    OK(sem_post(semaphore));
}

CASE(exec_closes_semaphores_and_leaks_no_descriptor) {
    char descriptors[16];
    snprintf(descriptors, sizeof descriptors, "%d", open_descriptors());
    sem_t *semaphore = create(name_of("a"), 0);
    join(CHILD({
        exercise(unlinked(0));
        OK(sem_post(semaphore));
        exec_role("after_exec", descriptors);
    }));
    OK(sem_wait(semaphore));
    EQUAL(VALUE(semaphore), 1);
    OK(sem_unlink(name_of("a")));
}

static void replace_descriptors_and_go_on(sem_t *named, sem_t *plain) {
    closefrom(STDERR_FILENO + 1);
    /* Pipes take over the numbers. Nothing may read, write or close them. */
    int pipes[16][2];
    for (int at = 0; at < LENGTH(pipes); at++) {
        OK(pipe2(pipes[at], O_NONBLOCK));
        EQUAL(write(pipes[at][1], "x", 1), 1);
    }
    /* Outlast the time that a server may take to believe this process dead. */
    FAILS(wait_until(TIMEDWAIT, named, deadline_in(TIMEDWAIT, 300 * MILLISECOND)), ETIMEDOUT);
    play_with_a_child(named, plain);
    exercise(unlinked(0));
    for (int at = 0; at < LENGTH(pipes); at++) {
        char bytes[2];
        EQUAL(read(pipes[at][0], bytes, sizeof bytes), 1);
        FAILS(read(pipes[at][0], bytes, sizeof bytes), EAGAIN);
    }
}

CASE(a_program_closes_all_its_descriptors) {
    sem_t *named = unlinked(0), *plain = unnamed(0);
    replace_descriptors_and_go_on(named, plain);
    join(CHILD(replace_descriptors_and_go_on(named, plain)));
    OK(sem_destroy(plain));
}

/* The semaphore in the test's shared memory object, at a new address each time. */
static sem_t *map_semaphore(void) {
    int file = shm_open(name_of("memory"), O_RDWR | O_CREAT, 0600);
    OK(ftruncate(file, 3 * sizeof(sem_t)));
    sem_t *memory = mmap(NULL, 3 * sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(memory != MAP_FAILED);
    OK(close(file));
    return memory + 1;
}

ROLE(initialize_in_a_file) { OK(sem_init(map_semaphore(), 1, 5)); }

ROLE(post_in_a_file) { OK(sem_post(map_semaphore())); }

CASE(an_unnamed_semaphore_in_a_file_outlives_its_creator) {
    join(CHILD(exec_role("initialize_in_a_file", NULL)));
    await_counter("clients", 0);
    join(CHILD(exec_role("post_in_a_file", NULL)));
    sem_t *here = map_semaphore(), *there = map_semaphore();
    OK(shm_unlink(name_of("memory")));
    OK(sem_wait(here));
    EQUAL(VALUE(there), 5);
    exercise(there);
    OK(sem_destroy(there));

    /* Nothing was written beside the semaphore. */
    static const sem_t zeroes;
    OK(memcmp(here - 1, &zeroes, sizeof zeroes));
    OK(memcmp(here + 1, &zeroes, sizeof zeroes));
}
