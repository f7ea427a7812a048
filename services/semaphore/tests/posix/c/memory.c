/* The memory that an unnamed semaphore is in, and the semaphore's lifetime. */

#include "harness.h"

CASE(a_shared_semaphore_in_private_memory_is_copied_by_fork) {
    static sem_t private;
    sem_t *ready = unlinked(0), *go = unlinked(0);
    OK(sem_init(&private, 1, 3));
    pid_t child = CHILD({
        OK(sem_trywait(&private));
        OK(sem_post(ready));
        OK(sem_wait(go));
        EQUAL(VALUE(&private), 2);
    });
    OK(sem_wait(ready));
    EQUAL(VALUE(&private), 3);
    OK(sem_init(&private, 1, 7));
    OK(sem_post(go));
    join(child);
}

CASE(private_and_shared_memory_differ_without_proc, AS_ROOT) {
    sem_t private, *common = shared(sizeof *common);
    exercise(unnamed(0));
    OK(mkdir("empty", 0755));
    join(CHILD({
        OK(chroot("empty"));
        OK(sem_init(&private, 1, 1));
        OK(sem_init(common, 1, 0));
        pid_t child = CHILD(OK(sem_trywait(&private)); OK(sem_wait(common)));
        OK(sem_post(common));
        join(child);
        EQUAL(VALUE(&private), 1);
        EQUAL(VALUE(common), 0);
        OK(sem_destroy(common));
    }));
}

/* Makes semaphores until it has `most` or is refused, and unmaps them. Returns how many it has made. */
static int make_and_unmap(int most) {
    sem_t *all = shared(most * sizeof *all);
    int made = 0;
    while (made < most && sem_init(&all[made], 1, 0) == 0) {
        made++;
    }
    OK(munmap(all, most * sizeof *all));
    return made;
}

CASE(semaphores_that_one_process_unmaps_do_not_affect_another) {
    EQUAL(make_and_unmap(32769), 32769);
    join(CHILD(exercise(unnamed(0)); exercise(unlinked(0))));
}

CASE(a_semaphore_outlives_its_creator_in_memory_that_was_shared_before) {
    sem_t *semaphore = shared(sizeof *semaphore);
    join(CHILD(OK(sem_init(semaphore, 1, 0))));
    await_counter("clients", 0);
    /* The server looks for departed creators when a client comes or goes. */
    join(CHILD(exercise(unlinked(0))));
    exercise(semaphore);
    OK(sem_destroy(semaphore));
}

CASE(a_mapped_semaphore_outlives_its_creator_in_a_child_that_has_not_used_it) {
    atomic_bool *may_use = shared(sizeof *may_use);
    join(CHILD({
        sem_t *semaphore = unnamed(3);
        CHILD(AWAIT(*may_use); EQUAL(VALUE(semaphore), 3); exercise(semaphore));
    }));
    await_counter("clients", 0);
    await_counter("semaphores", 1);
    *may_use = true;
    join_all();
}

CASE(initializing_again_replaces_the_semaphore_and_not_its_original) {
    sem_t *original = unnamed(1), *copy = shared(sizeof *copy);
    memcpy(copy, original, sizeof *copy);
    OK(sem_init(copy, 1, 2));
    join(CHILD(OK(sem_init(copy, 1, 3)); await_counter("semaphores", 2)));
    EQUAL(VALUE(original), 1);
    EQUAL(VALUE(copy), 3);
    OK(sem_destroy(copy));
    exercise(original);
}

ROLE(post_in_the_file) {
    (void)sem_post(mmap(NULL, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, atoi(arguments[0]), 0));
}

CASE(a_post_without_the_library_is_loud, OURS_ONLY) {
    int file = memfd_create("semaphore", 0), status;
    OK(ftruncate(file, sizeof(sem_t)));
    sem_t *semaphore = mmap(NULL, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    OK(sem_init(semaphore, 1, 0));
    pid_t child = CHILD({
        char number[16];
        snprintf(number, sizeof number, "%d", file);
        OK(unsetenv("LD_PRELOAD"));
        OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
        CHECK(freopen("/dev/null", "w", stderr));
        exec_role("post_in_the_file", number);
    });
    EQUAL(waitpid(child, &status, 0), child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    exercise(semaphore);
    OK(sem_destroy(semaphore));
}
