/* Clients that are killed at random moments. kills.rs drives the roles. */

#include "harness.h"

typedef enum { ATTACHING, WAITING, POSTING, OPENING, FORKING, ACTIVITIES } activity_t;

static _Noreturn void work(activity_t activity, sem_t *semaphore) {
    const char *name = name_of("brief");
    for (int round = 0;; round++) {
        if (activity == WAITING) {
            way_t way = (getpid() + round) % WAYS;
            CHECK(wait_until(way, semaphore, deadline_in(way, random_nanos(MILLISECOND))) == 0 ||
                  errno == ETIMEDOUT);
        } else if (activity == POSTING) {
            OK(sem_post(semaphore));
            CHECK(sem_trywait(semaphore) == 0 || errno == EAGAIN);
        } else if (activity == OPENING) {
            sem_t *brief = OPENS(sem_open(name, O_CREAT, 0600, 0));
            CHECK(sem_unlink(name) == 0 || errno == ENOENT);
            OK(sem_close(brief));
        } else if (activity == FORKING && round < 2) {
            pid_t child = fork();
            CHECK(child >= 0);
            activity = child == 0 ? WAITING : FORKING;
        } else {
            pause();
        }
    }
}

/* Gives whether the victim died inside its first call. */
static bool kill_one(activity_t activity) {
    const char *name = name_of("busy");
    atomic_bool *has_attached = shared(sizeof *has_attached);
    int started[2];
    OK(pipe(started));
    pid_t victim = CHILD({
        OK(setpgid(0, 0));
        OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
        if (activity == ATTACHING) {
            OK(close(started[1]));
        }
        sem_t *semaphore = OPENS(sem_open(name, O_CREAT, 0600, 0));
        *has_attached = true;
        if (activity != ATTACHING) {
            OK(close(started[1]));
        }
        work(activity, semaphore);
    });
    OK(close(started[1]));
    EQUAL(read(started[0], &(char){0}, 1), 0);
    OK(close(started[0]));
    nap(random_nanos(32 * MILLISECOND));
    OK(kill(-victim, SIGKILL));
    join_killed(victim);
    for (int status; wait(&status) > 0;) {
        EQUAL(status, SIGKILL);
    }
    return !*has_attached;
}

/* Each of as many killers as the argument says has one victim in each activity. */
ROLE(kill_clients) {
    atomic_int *counts = shared(2 * sizeof *counts);
    for (int killer = 0; killer < atoi(arguments[0]); killer++) {
        CHILD({
            OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
            for (int turn = 0; turn < ACTIVITIES; turn++) {
                counts[1] += kill_one((killer + turn) % ACTIVITIES);
                counts[0]++;
            }
        });
    }
    join_all();
    printf("killed %d\nkilled_attaching %d\n", counts[0], counts[1]);
    exercise(unlinked(0));
    OK(sem_unlink(name_of("busy")));
    CHECK(sem_unlink(name_of("brief")) == 0 || errno == ENOENT);
}

ROLE(stand_by) {
    sem_t *semaphore = create(name_of("bystander"), 0);
    OK(sem_wait(semaphore));
    /* Only the post that follows the unlink may end the wait. */
    OPEN_FAILS(sem_open(name_of("bystander"), 0), ENOENT);
    EQUAL(VALUE(semaphore), 0);
}

ROLE(release_the_bystander) {
    sem_t *semaphore = OPENS(sem_open(name_of("bystander"), 0));
    OK(sem_unlink(name_of("bystander")));
    OK(sem_post(semaphore));
}
