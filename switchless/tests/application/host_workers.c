/* Scenarios about the settings, the workers and their end. */

#include "host.h"

static const char *const KINDS[] = {"untrusted", "trusted"};

/* Settings with only workers of this kind. */
static struct settings only(int kind, uint32_t workers, uint32_t before_fallback, uint32_t before_sleep) {
    return (struct settings){0, kind == UNTRUSTED ? workers : 0, kind == TRUSTED ? workers : 0,
                             before_fallback, before_sleep};
}

void limits(void) {
    printf("no workers: %#x\n", try_create((struct settings){0}));
    printf("9 qwords: %#x\n", try_create((struct settings){9, 1, 1, 0, 0}));
    create((struct settings){8, 2, 3, 0, 0});
    CHECK(sgx_destroy_enclave(enclave));
    for (int kind = UNTRUSTED; kind <= TRUSTED; kind++) {
        printf("%s: %" PRIu64 " started, %" PRIu64 " ended\n", KINDS[kind], events[kind][START],
               events[kind][EXIT]);
    }
}

void one_sided(void) {
    for (int kind = UNTRUSTED; kind <= TRUSTED; kind++) {
        create(only(kind, 1, NEVER, NEVER));
        printf("only %s: %" PRIu64 " wrong\n", KINDS[kind],
               make_calls(TRUSTED, 1, 7) + make_calls(UNTRUSTED, 1, 9));
        print_counts();
        CHECK(sgx_destroy_enclave(enclave));
    }
}

void sleeping(void) {
    for (int kind = UNTRUSTED; kind <= TRUSTED; kind++) {
        create(only(kind, 1, 0, 0));
        uint64_t wrong = 0;
        for (int round = 0; round < 3; round++) {
            uint64_t naps = events[kind][IDLE];
            for (uint64_t before = counts[kind]->processed; counts[kind]->processed == before;) {
                wrong += make_calls(kind, round, 10);
            }
            AWAIT(events[kind][IDLE] > naps);
            usleep(20000);
        }
        printf("%s: slept and woke 3 times, %" PRIu64 " wrong\n", KINDS[kind], wrong);
        CHECK(sgx_destroy_enclave(enclave));
    }
}

void fallback(void) {
    for (int kind = UNTRUSTED; kind <= TRUSTED; kind++) {
        create(only(kind, 1, 0, NEVER));
        pthread_t holder = hold_worker(kind);
        uint64_t before = missed(kind), events_before = events[kind][MISS];
        uint64_t wrong = make_calls(kind, 1, 5);
        printf("%s is busy: %" PRIu64 " wrong, %" PRIu64 " missed, %" PRIu64 " miss events\n", KINDS[kind],
               wrong, missed(kind) - before, events[kind][MISS] - events_before);
        is_gate_open = true;
        join(holder);
        printf("then: %" PRIu64 " processed\n", counts[kind]->processed);
        CHECK(sgx_destroy_enclave(enclave));
    }
}

static int crowd_kind;
static uint64_t calls_each;

static void *call(void *first) {
    return (void *)make_calls(crowd_kind, (uintptr_t)first, calls_each);
}

/* Opens the gate once `misses` calls have fallen back, and gives the number of wrong results. */
static uint64_t run_crowd(int kind, int callers, uint64_t calls, uint64_t misses) {
    pthread_t threads[callers];
    uint64_t wrong = 0;
    crowd_kind = kind;
    calls_each = calls;
    for (int at = 0; at < callers; at++) {
        threads[at] = spawn(call, 1000 * at);
    }
    AWAIT(missed(kind) >= misses);
    is_gate_open = true;
    for (int at = 0; at < callers; at++) {
        wrong += join(threads[at]);
    }
    return wrong;
}

/* One call holds the only worker. The rest of the pool waits for it, and six more calls cannot. */
void pool(void) {
    const int cases[][2] = {{UNTRUSTED, 0}, {TRUSTED, 0}, {TRUSTED, 2}};
    for (int at = 0; at < 3; at++) {
        int kind = cases[at][0], qwords = cases[at][1], places = qwords ? 64 * qwords : 64;
        struct settings settings = only(kind, 1, NEVER, NEVER);
        settings.pool_qwords = qwords;
        create(settings);
        pthread_t holder = hold_worker(kind);
        uint64_t wrong = run_crowd(kind, places + 5, 1, 6);
        join(holder);
        printf("%s, %d qwords: %" PRIu64 " wrong, %" PRIu64 " processed, %" PRIu64 " missed\n", KINDS[kind],
               qwords, wrong, counts[kind]->processed, missed(kind));
        CHECK(sgx_destroy_enclave(enclave));
    }
}

/* A low number of retries makes workers and callers race for the calls. */
void crowd(void) {
    for (int kind = UNTRUSTED; kind <= TRUSTED; kind++) {
        create(only(kind, 2, 50, 500));
        uint64_t wrong = run_crowd(kind, 80, 200, 0);
        printf("%s: %" PRIu64 " wrong, %" PRIu64 " counted\n", KINDS[kind], wrong,
               counts[kind]->processed + missed(kind));
        CHECK(sgx_destroy_enclave(enclave));
    }
}

static void *destroy(void *unused) {
    (void)unused;
    return (void *)(uintptr_t)sgx_destroy_enclave(enclave);
}

/* Intel's library frees what a caller reads as soon as the worker has ended, so that is held up. */
void destroy_in_call(void) {
    create((struct settings){0, 1, 1, NEVER, NEVER});
    is_exit_held = true;
    pthread_t holder = hold_worker(TRUSTED), destroyer = spawn(destroy, 0);
    AWAIT(events[UNTRUSTED][EXIT] == 1);
    is_gate_open = true;
    printf("the call in flight gave %" PRIuPTR "\n", join(holder));
    is_exit_held = false;
    printf("destroyed: %#" PRIxPTR "\n", join(destroyer));
    printf("afterwards: %#x\n", nothing(enclave));
}

static _Atomic uint64_t storm_calls;

/* Gives the number of wrong results before the enclave was gone. */
static void *call_until_gone(void *is_switchless) {
    for (uint64_t wrong = 0, now;; wrong += now, storm_calls++) {
        sgx_status_t status = (is_switchless ? ask_switchless : ask)(enclave, &now, storm_calls, 20);
        if (status != SGX_SUCCESS) {
            return (void *)(wrong + (status != SGX_ERROR_ENCLAVE_LOST && status != SGX_ERROR_INVALID_ENCLAVE_ID));
        }
    }
}

/* Intel's library would use freed memory here. */
void destroy_in_storm(void) {
    uint64_t wrong = 0;
    for (int round = 0; round < 10; round++) {
        pthread_t threads[6];
        create((struct settings){0, 2, 2, 200, 200});
        storm_calls = 0;
        for (int at = 0; at < 6; at++) {
            threads[at] = spawn(call_until_gone, at % 2);
        }
        AWAIT(storm_calls > 50);
        CHECK(sgx_destroy_enclave(enclave));
        for (int at = 0; at < 6; at++) {
            wrong += join(threads[at]);
        }
    }
    printf("%" PRIu64 " wrong\n", wrong);
}
