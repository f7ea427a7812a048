/* The helpers that harness.h declares. */

#include "harness.h"

#include <stdarg.h>

void fail(const char *file, int line, const char *format, ...) {
    int error = errno;
    may_not_allocate = false;
    char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    dprintf(STDERR_FILENO, "%s:%d: %s (errno: %s)\n", basename(file), line, text, strerror(error));
    /* The others may be waiting for this process. The test gave the program a group of its own. */
    if (getenv("TEST_NAME")) {
        kill(0, SIGTERM);
    }
    _exit(1);
}

const char *name_of(const char *label) {
    char *name;
    CHECK(getenv("TEST_NAME"));
    CHECK(asprintf(&name, "/%s-%s", getenv("TEST_NAME"), label) > 0);
    return name;
}

sem_t *create(const char *name, unsigned value) {
    return OPENS(sem_open(name, O_CREAT | O_EXCL, 0600, value));
}

sem_t *unlinked(unsigned value) {
    char label[32];
    snprintf(label, sizeof label, "of-%d", gettid());
    const char *name = name_of(label);
    sem_t *semaphore = create(name, value);
    OK(sem_unlink(name));
    return semaphore;
}

sem_t *unnamed(unsigned value) {
    sem_t *semaphore = shared(sizeof *semaphore);
    OK(sem_init(semaphore, 1, value));
    return semaphore;
}

void exercise(sem_t *semaphore) {
    int before = VALUE(semaphore);
    OK(sem_post(semaphore));
    EQUAL(VALUE(semaphore), before + 1);
    OK(sem_wait(semaphore));
    EQUAL(VALUE(semaphore), before);
}

int wait_until(way_t way, sem_t *semaphore, struct timespec deadline) {
    switch (way) {
    case WAIT:
        return sem_wait(semaphore);
    case TIMEDWAIT:
        return sem_timedwait(semaphore, &deadline);
    default:
        return sem_clockwait(semaphore, clock_of(way), &deadline);
    }
}

int wait_long(way_t way, sem_t *semaphore) {
    return wait_until(way, semaphore, deadline_in(way, 3600 * SECOND));
}

clockid_t clock_of(way_t way) {
    return way == CLOCKWAIT_MONOTONIC ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

long nanos_on(clockid_t clock) {
    struct timespec now;
    OK(clock_gettime(clock, &now));
    return now.tv_sec * SECOND + now.tv_nsec;
}

struct timespec timespec_of(long nanos) {
    return (struct timespec){nanos / SECOND, nanos % SECOND};
}

struct timespec deadline_in(way_t way, long nanos) {
    return timespec_of(nanos_on(clock_of(way)) + nanos);
}

void nap(long nanos) {
    struct timespec time = timespec_of(nanos);
    nanosleep(&time, NULL);
}

/* It takes no lock, so that signal handlers and forked children can call it. */
long random_nanos(long limit) {
    unsigned seed = nanos_on(CLOCK_MONOTONIC);
    int doublings = 64 - __builtin_clzl(limit / MICROSECOND);
    long bound = limit >> rand_r(&seed) % doublings;
    return rand_r(&seed) % bound;
}

void *shared(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static int status_of(pid_t child) {
    int status;
    EQUAL(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    return status;
}

void join(pid_t child) { EQUAL(status_of(child), 0); }

void join_killed(pid_t child) { EQUAL(status_of(child), SIGKILL); }

void join_all(void) {
    int status;
    while (TEMP_FAILURE_RETRY(wait(&status)) > 0) {
        EQUAL(status, 0);
    }
    EQUAL(errno, ECHILD);
}

pthread_t start_thread(void *(*routine)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    OK(pthread_attr_init(&attributes));
    /* Programs with many threads give them small stacks. */
    OK(pthread_attr_setstacksize(&attributes, 128 << 10));
    OK(pthread_create(&thread, &attributes, routine, argument));
    OK(pthread_attr_destroy(&attributes));
    return thread;
}

void *join_thread(pthread_t thread) {
    void *result;
    OK(pthread_join(thread, &result));
    return result;
}

void handle(int signal, void (*handler)(int), int flags) {
    OK(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

waiter_t *new_waiter(way_t way, sem_t *semaphore) {
    waiter_t *waiter = shared(sizeof *waiter);
    waiter->semaphore = semaphore;
    waiter->way = way;
    return waiter;
}

void *run_waiter(void *argument) {
    waiter_t *waiter = argument;
    waiter->thread_id = gettid();
    waiter->result = wait_long(waiter->way, waiter->semaphore);
    waiter->error = errno;
    waiter->has_returned = true;
    return NULL;
}

static bool is_asleep(pid_t thread_id) {
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", thread_id);
    FILE *file = fopen(path, "re");
    if (file) {
        CHECK(fscanf(file, "%*d (%*[^)]) %c", &state) == 1 || errno == ESRCH);
        fclose(file);
    }
    return state == 'S';
}

void await_blocked(const waiter_t *waiter, int waiters) {
    AWAIT(waiter->thread_id);
    if (!waiter->has_returned) {
        await_counter("waiters", waiters);
    }
    AWAIT(waiter->has_returned || is_asleep(waiter->thread_id));
    if (waiter->has_returned) {
        errno = waiter->error;
        FAIL("a wait of way %d gave %d where it should block", waiter->way, waiter->result);
    }
}

waiter_t *blocked_thread(void *(*routine)(void *), way_t way, sem_t *semaphore) {
    waiter_t *waiter = new_waiter(way, semaphore);
    waiter->thread = start_thread(routine, waiter);
    await_blocked(waiter, 1);
    return waiter;
}

waiter_t *blocked_child(way_t way, sem_t *semaphore) {
    waiter_t *waiter = new_waiter(way, semaphore);
    waiter->child = CHILD(run_waiter(waiter));
    await_blocked(waiter, 1);
    return waiter;
}

void release(const waiter_t *waiter) {
    OK(sem_post(waiter->semaphore));
    waiter->child ? join(waiter->child) : (void)join_thread(waiter->thread);
    OK(waiter->result);
}

static long read_counter(const char *counter) {
    FILE *stats =
        popen("LD_PRELOAD= exec \"$TEST_SEMD\" --socket \"$FASTSGX_SEM_SOCKET\" --stats", "re");
    CHECK(stats);
    char name[64];
    long value, found = -1;
    while (fscanf(stats, "%63s %ld", name, &value) == 2) {
        found = strcmp(name, counter) == 0 ? value : found;
    }
    OK(pclose(stats));
    CHECK(found >= 0);
    return found;
}

void await_counter(const char *counter, long value) {
    long end = nanos_on(CLOCK_MONOTONIC) + 30 * SECOND, found;
    while (getenv("TEST_SEMD") && (found = read_counter(counter)) != value) {
        if (nanos_on(CLOCK_MONOTONIC) > end) {
            FAIL("the server's `%s` stays at %ld, not %ld", counter, found, value);
        }
        nap(2 * MILLISECOND);
    }
}

sigjmp_buf escape;

void jump(__attribute__((unused)) int signal) { siglongjmp(escape, 1); }

void signal_after(int signal, long nanos) {
    static timer_t timers[NSIG];
    static pid_t owners[NSIG];
    if (owners[signal] != getpid()) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
        OK(timer_create(CLOCK_MONOTONIC, &event, &timers[signal]));
        owners[signal] = getpid();
    }
    OK(timer_settime(timers[signal], 0, &(struct itimerspec){.it_value = timespec_of(nanos)}, NULL));
}

static pid_t server(void) { return atoi(getenv("TEST_SEMD_PID")); }

void stop_server(void) {
    char is_stopped[64];
    snprintf(is_stopped, sizeof is_stopped, "! grep -hs State /proc/%d/task/*/status | grep -qv stopped", server());
    OK(kill(server(), SIGSTOP));
    AWAIT(system(is_stopped) == 0);
}

void resume_server(void) { OK(kill(server(), SIGCONT)); }
