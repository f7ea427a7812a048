/* Runs the role that the first argument names, and prints how many of its posts and waits
 * succeeded. The server must have counted at least as many. */

#include "harness.h"

static struct {
    const char *name;
    void (*run)(char **arguments);
} roles[256];
static int role_count;

static struct {
    atomic_long posts, waits;
} *successes;

void add_role(const char *name, void (*role)(char **arguments)) {
    CHECK(role_count < LENGTH(roles));
    for (int at = 0; at < role_count; at++) {
        CHECK(strcmp(roles[at].name, name) != 0);
    }
    roles[role_count].name = name;
    roles[role_count++].run = role;
}

void exec_role(const char *role, const char *argument) {
    execl("/proc/self/exe", "cases", role, argument, NULL);
    FAIL("cannot exec the role %s", role);
}

/* The linker sends the cases' calls here, and these on to the dynamic symbols. */
#define COUNT(counter, function, parameters, values)                                               \
    int __real_##function parameters;                                                              \
    int __wrap_##function parameters {                                                             \
        int result = __real_##function values;                                                     \
        successes->counter += result == 0;                                                         \
        return result;                                                                             \
    }

COUNT(posts, sem_post, (sem_t *s), (s))
COUNT(waits, sem_wait, (sem_t *s), (s))
COUNT(waits, sem_timedwait, (sem_t *s, const struct timespec *t), (s, t))
COUNT(waits, sem_clockwait, (sem_t *s, clockid_t c, const struct timespec *t), (s, c, t))

int main(int count, char **arguments) {
    CHECK(count >= 2);
    successes = shared(sizeof *successes);
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    /* Naps and timeouts of a few microseconds would otherwise all take fifty. */
    OK(prctl(PR_SET_TIMERSLACK, 1));
    for (int at = 0; at < role_count; at++) {
        if (strcmp(roles[at].name, arguments[1]) == 0) {
            roles[at].run(arguments + 2);
            printf("posts %ld\nwaits %ld\n", successes->posts, successes->waits);
            return 0;
        }
    }
    FAIL("no role is named %s", arguments[1]);
}
