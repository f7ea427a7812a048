/* Modes, owners and processes that change their user. */

#include "harness.h"

#include <grp.h>

enum { OWNER = 61001, OTHER, OWNERS_GROUP, OTHER_GROUP };

static void become(uid_t user, gid_t group, gid_t supplementary) {
    OK(setgroups(1, &supplementary));
    OK(setgid(group));
    OK(setuid(user));
}

#define AS_OWNER(...) join(CHILD(become(OWNER, OWNERS_GROUP, OWNERS_GROUP); __VA_ARGS__))
#define AS_OTHER_USER(...) join(CHILD(become(OTHER, OTHER_GROUP, OTHER_GROUP); __VA_ARGS__))

static void try_to_open(const char *name, bool is_allowed) {
    if (is_allowed) {
        exercise(OPENS(sem_open(name, 0)));
    } else {
        OPEN_FAILS(sem_open(name, 0), EACCES);
        OPEN_FAILS(sem_open(name, O_CREAT, 0666, 0), EACCES);
    }
}

CASE(opening_needs_read_and_write_in_the_mode_less_the_umask, AS_ROOT, ADMIT_ANYONE) {
    static const struct {
        mode_t mode, umask;
        bool owner, group, others;
    } rows[] = {
        {0600, 0, true, false, false},   {0660, 0, true, true, false},
        {0666, 0, true, true, true},     {0666, 0022, true, false, false},
        {0666, 0007, true, true, false}, {0066, 0, false, true, true},
        {0606, 0, true, false, true},    {0424, 0, false, false, false},
    };
    const char *name = name_of("a");
    for (int at = 0; at < LENGTH(rows); at++) {
        umask(rows[at].umask);
        /* Whatever the mode, the creator can use what it has just made. */
        AS_OWNER(exercise(OPENS(sem_open(name, O_CREAT | O_EXCL, rows[at].mode, 0))));
        AS_OWNER(try_to_open(name, rows[at].owner));
        join(CHILD(become(OTHER, OWNERS_GROUP, OTHER_GROUP), try_to_open(name, rows[at].group)));
        join(CHILD(become(OTHER, OTHER_GROUP, OWNERS_GROUP), try_to_open(name, rows[at].group)));
        AS_OTHER_USER(try_to_open(name, rows[at].others));
        join(CHILD(try_to_open(name, true), OK(sem_unlink(name))));
    }
}

CASE(only_the_owner_or_root_unlinks, AS_ROOT, ADMIT_ANYONE) {
    const char *name = name_of("a");
    umask(0);
    AS_OWNER(exercise(OPENS(sem_open(name, O_CREAT, 0666, 0))));
    AS_OTHER_USER(FAILS(sem_unlink(name), EACCES));
    AS_OWNER(OK(sem_unlink(name)));
    AS_OWNER(create(name, 0));
    AS_OTHER_USER(OPEN_FAILS(sem_open(name, O_CREAT | O_EXCL, 0666, 0), EEXIST));
    OK(sem_unlink(name));
}

/* As Apache's children do. The server admits root alone. */
CASE(a_child_that_drops_privileges_keeps_what_it_inherited, AS_ROOT) {
    sem_t *gone = unlinked(0), *named = create(name_of("a"), 0), *plain = unnamed(0);
    AS_OTHER_USER(exercise(gone), exercise(named), exercise(plain), OK(sem_post(gone)));
    OK(sem_trywait(gone));
    OK(sem_destroy(plain));
    OK(sem_unlink(name_of("a")));
}

CASE(an_unnamed_semaphore_serves_whoever_has_its_memory, AS_ROOT, ADMIT_ANYONE) {
    sem_t *semaphore = unnamed(0);
    AS_OTHER_USER(exercise(semaphore), OK(sem_post(semaphore)));
    OK(sem_trywait(semaphore));
    OK(sem_destroy(semaphore));
}

CASE(a_grandchild_inherits_from_a_child_that_dropped_privileges, AS_ROOT, ADMIT_ANYONE) {
    sem_t *semaphore = unlinked(0);
    AS_OTHER_USER(join(CHILD(exercise(semaphore), OK(sem_post(semaphore)))));
    OK(sem_trywait(semaphore));
}

CASE(dropped_privileges_open_and_unlink_nothing_more, AS_ROOT, ADMIT_ANYONE) {
    const char *secret = name_of("a"), *own = name_of("b");
    OK(sem_close(create(secret, 0)));
    sem_t *inherited = unlinked(0);
    AS_OWNER({
        exercise(inherited);
        try_to_open(secret, false);
        FAILS(sem_unlink(secret), EACCES);
        create(own, 0);
    });
    OK(sem_close(inherited));
    AS_OWNER(try_to_open(own, true), OK(sem_unlink(own)));
    OK(sem_unlink(secret));
}

ROLE(open_as_another_user) {
    become(OTHER, OTHER_GROUP, OTHER_GROUP);
    OPEN_FAILS(sem_open(name_of("a"), O_CREAT, 0600, 0), EACCES);
}

/* The server admits only root, and its socket is outside the new root. */
CASE(a_process_forks_after_chroot_and_setuid, AS_ROOT) {
    sem_t *named = unlinked(0), *plain = unnamed(0);
    OK(mkdir("jail", 0755));
    join(CHILD({
        OK(chroot("jail"));
        OK(chdir("/"));
        become(OTHER, OTHER_GROUP, OTHER_GROUP);
        CHILD(CHILD(OK(sem_wait(named)); OK(sem_post(plain))));
    }));
    OK(sem_post(named));
    OK(sem_wait(plain));
    join_all();

    /* With no named semaphore, a child attaches only when it needs to. Its parent has left by then. */
    OK(sem_close(named));
    atomic_bool *has_left = shared(sizeof *has_left);
    join(CHILD({
        exercise(plain);
        OK(chroot("jail"));
        become(OTHER, OTHER_GROUP, OTHER_GROUP);
        CHILD(AWAIT(*has_left); join(CHILD(exercise(plain))));
    }));
    await_counter("clients", 1);
    *has_left = true;
    join_all();
}
