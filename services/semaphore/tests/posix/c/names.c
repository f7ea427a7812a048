/* sem_open, sem_close and sem_unlink. */

#include "harness.h"

/* A name with this many bytes after its slash. */
static const char *name_of_length(int length) {
    char *name = calloc(length + 2, 1);
    const char *start = name_of("");
    memcpy(memset(name, 'x', length + 1), start, strlen(start));
    return name;
}

static void use_name(const char *name) {
    sem_t *semaphore = create(name, 3);
    CHECK(OPENS(sem_open(name, 0)) == semaphore);
    exercise(semaphore);
    OK(sem_close(semaphore));
    OK(sem_close(semaphore));
    OK(sem_unlink(name));
    OPEN_FAILS(sem_open(name, 0), ENOENT);
}

CASE(leading_slashes_do_not_count) {
    const char *name = name_of("a");
    char *with_three;
    CHECK(asprintf(&with_three, "//%s", name) > 0);
    sem_t *semaphore = create(name + 1, 0);
    /* glibc gives each spelling an address of its own. */
    OK(sem_post(OPENS(sem_open(name, 0))));
    OK(sem_post(OPENS(sem_open(with_three, 0))));
    EQUAL(VALUE(semaphore), 2);
    exercise(semaphore);
    OK(sem_unlink(with_three));
    OPEN_FAILS(sem_open(name + 1, 0), ENOENT);
}

CASE(empty_names_and_inner_slashes_are_invalid) {
    const char *names[] = {"", "/", "///", name_of("a/b"), name_of("a/"), name_of("a/b") + 1};
    for (int at = 0; at < LENGTH(names); at++) {
        OPEN_FAILS(sem_open(names[at], O_CREAT, 0600, 0), EINVAL);
        OPEN_FAILS(sem_open(names[at], 0), EINVAL);
        FAILS(sem_unlink(names[at]), ENOENT);
    }
    use_name(name_of("a"));
}

CASE(a_name_has_at_most_251_bytes) {
    use_name(name_of_length(251));
    OPEN_FAILS(sem_open(name_of_length(252), O_CREAT, 0600, 0), ENAMETOOLONG);
    OPEN_FAILS(sem_open(name_of_length(252), 0), ENAMETOOLONG);
    FAILS(sem_unlink(name_of_length(252)), ENAMETOOLONG);

    /* Some versions of glibc take a far longer name for an invalid one. */
    const char *huge = name_of_length(100000);
    CHECK(sem_open(huge, O_CREAT, 0600, 0) == SEM_FAILED);
    CHECK(errno == ENAMETOOLONG || errno == EINVAL);
    EQUAL(sem_unlink(huge), -1);
    CHECK(errno == ENAMETOOLONG || errno == ENOENT);
}

CASE(a_name_may_hold_any_other_byte) {
    for (int byte = 1; byte <= UCHAR_MAX; byte++) {
        if (byte != '/') {
            use_name(name_of((char[]){byte, 'a', byte, 0}));
        }
    }
}

CASE(similar_names_are_different_semaphores) {
    char *last_differs = strdup(name_of_length(251));
    last_differs[251] = 'y';
    const char *names[] = {name_of("a"),    name_of("A"),    name_of("aa"),       name_of("a "),
                           name_of("\xfe"), name_of("\xff"), name_of_length(251), last_differs};
    for (int at = 0; at < LENGTH(names); at++) {
        OK(sem_close(create(names[at], at)));
    }
    for (int at = 0; at < LENGTH(names); at++) {
        sem_t *semaphore = OPENS(sem_open(names[at], 0));
        EQUAL(VALUE(semaphore), at);
        exercise(semaphore);
        OK(sem_unlink(names[at]));
    }
}

CASE(o_creat_and_o_excl) {
    const char *name = name_of("a");
    OPEN_FAILS(sem_open(name, 0), ENOENT);
    OPEN_FAILS(sem_open(name, O_EXCL), ENOENT);
    FAILS(sem_unlink(name), ENOENT);
    sem_t *semaphore = OPENS(sem_open(name, O_CREAT, 0600, 5));
    OPEN_FAILS(sem_open(name, O_CREAT | O_EXCL, 0600, 6), EEXIST);
    CHECK(OPENS(sem_open(name, O_CREAT, 0, 7)) == semaphore);
    CHECK(OPENS(sem_open(name, O_RDWR)) == semaphore);
    EQUAL(VALUE(semaphore), 5);
    exercise(semaphore);
    OK(sem_unlink(name));
    FAILS(sem_unlink(name), ENOENT);
}

CASE(one_of_many_exclusive_creators_wins) {
    atomic_int *winners = shared(sizeof *winners);
    for (int child = 0; child < 8; child++) {
        CHILD({
            if (sem_open(name_of("a"), O_CREAT | O_EXCL, 0600, 0) == SEM_FAILED) {
                EQUAL(errno, EEXIST);
            } else {
                ++*winners;
            }
            OK(sem_post(OPENS(sem_open(name_of("b"), O_CREAT, 0600, 100))));
        });
    }
    join_all();
    EQUAL(*winners, 1);
    sem_t *second = OPENS(sem_open(name_of("b"), 0));
    EQUAL(VALUE(second), 108);
    exercise(second);
    OK(sem_unlink(name_of("a")));
    OK(sem_unlink(name_of("b")));
}

CASE(each_open_needs_its_own_close) {
    const char *name = name_of("a");
    sem_t *semaphore = create(name, 0);
    for (int opens = 1; opens < 4; opens++) {
        CHECK(OPENS(sem_open(name, 0)) == semaphore);
    }
    OK(sem_unlink(name));
    for (int opens = 4; opens > 0; opens--) {
        exercise(semaphore);
        OK(sem_close(semaphore));
    }
    FAILS(sem_close(semaphore), EINVAL);
    await_counter("semaphores", 0);
}

CASE(an_unnamed_semaphore_cannot_be_closed) {
    sem_t *semaphore = unnamed(0);
    FAILS(sem_close(semaphore), EINVAL);
    exercise(semaphore);
    OK(sem_destroy(semaphore));
}

CASE(a_value_outlives_every_user) {
    const char *name = name_of("a");
    join(CHILD(OK(sem_post(create(name, 4)))));
    await_counter("clients", 0);
    for (int value = 5; value > 3; value--) {
        sem_t *semaphore = OPENS(sem_open(name, 0));
        EQUAL(VALUE(semaphore), value);
        OK(sem_wait(semaphore));
        OK(sem_close(semaphore));
    }
    OK(sem_unlink(name));
}

CASE(an_unlinked_semaphore_lives_beside_its_successor) {
    const char *name = name_of("a");
    sem_t *old = create(name, 0);
    waiter_t *waiter = blocked_thread(run_waiter, WAIT, old);
    OK(sem_unlink(name));
    OPEN_FAILS(sem_open(name, 0), ENOENT);

    sem_t *new = create(name, 7);
    CHECK(new != old);
    CHECK(OPENS(sem_open(name, 0)) == new);
    OK(sem_post(new));
    await_blocked(waiter, 1);
    release(waiter);
    EQUAL(VALUE(old), 0);
    OK(sem_close(old));
    EQUAL(VALUE(new), 8);
    OK(sem_unlink(name));
}

CASE(a_name_that_another_process_made_anew_is_a_new_semaphore) {
    const char *name = name_of("a");
    sem_t *old = create(name, 1);
    join(CHILD(OK(sem_unlink(name)), create(name, 2)));
    sem_t *new = OPENS(sem_open(name, 0));
    EQUAL(VALUE(old), 1);
    EQUAL(VALUE(new), 2);
    exercise(old);
    OK(sem_unlink(name));
}

CASE(a_process_holds_a_thousand_of_each_kind) {
    static sem_t *named[1000];
    sem_t *plain = shared(LENGTH(named) * sizeof *plain);
    for (int at = 0; at < LENGTH(named); at++) {
        named[at] = unlinked(at);
        OK(sem_init(&plain[at], 1, at));
    }
    join(CHILD(for (int at = 0; at < LENGTH(named); at++) {
        OK(sem_post(named[at]));
        OK(sem_post(&plain[at]));
    }));
    for (int at = 0; at < LENGTH(named); at++) {
        OK(sem_wait(named[at]));
        EQUAL(VALUE(named[at]), at);
        EQUAL(VALUE(&plain[at]), at + 1);
        OK(sem_close(named[at]));
        OK(sem_destroy(&plain[at]));
    }
}
