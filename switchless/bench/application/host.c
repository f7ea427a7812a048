/* One contender. A process can register only one switchless library, so each is a process.
 *
 *     host IMAGE IS_OCALL PAYLOAD RETRIES CALLER_CPU WORKER_CPU CALLERS WORKERS
 *
 * Several callers make only OCALLs, and share both CPUs with the workers.
 *
 * For each count that it reads, it makes that many calls and prints the nanoseconds, and how many
 * calls were processed and missed. A wrong result ends it. */

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <sgx_urts.h>
#include <sgx_uswitchless.h>

#include "calls_u.h"

static sgx_enclave_id_t enclave;

#define EMPTY() ecall_empty(enclave)
#define IN(sum, words) ecall_in(enclave, sum, words)
#define IN_OUT(words) ecall_in_out(enclave, words)
#define CALLEE(name) ocall_##name
#include "work.h"

static const sgx_uswitchless_worker_stats_t *_Atomic counts;
static bool never_sleeps;

enum { MAX_CALLERS = 8 };
static int callers;

static void on_start(sgx_uswitchless_worker_type_t type, sgx_uswitchless_worker_event_t event,
                     const sgx_uswitchless_worker_stats_t *stats) {
    (void)type, (void)event;
    counts = stats;
}

/* Intel's library has a thread that naps and looks for workers to wake. If they never sleep it only
 * takes CPU time from Intel's own calls, so it ends here, where the linker sends its naps. */
int __real_usleep(useconds_t micros);
int __wrap_usleep(useconds_t micros) {
    if (never_sleeps && gettid() != getpid()) {
        pthread_exit(NULL);
    }
    return __real_usleep(micros);
}

static void pin(const char *cpu, const char *other) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(atoi(cpu), &set);
    CPU_SET(atoi(callers > 1 ? other : cpu), &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0) {
        err(1, "cannot move to CPU %s", cpu);
    }
}

static uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

struct work {
    bool is_ocall;
    enum payload payload;
    uint64_t count;
};

static void *call(void *argument) {
    const struct work *work = argument;
    uint64_t wrong = work->count;
    if (work->is_ocall) {
        make_ocalls(enclave, &wrong, work->payload, work->count);
    } else {
        wrong = make_calls(work->payload, work->count);
    }
    if (wrong != 0) {
        errx(1, "%" PRIu64 " of %" PRIu64 " results were wrong", wrong, work->count);
    }
    return NULL;
}

/* Shares the calls among the callers. This thread is the first of them. */
static void run(bool is_ocall, enum payload payload, uint64_t count) {
    struct work share = {is_ocall, payload, count / callers};
    struct work rest = {is_ocall, payload, count - share.count * (callers - 1)};
    pthread_t threads[MAX_CALLERS];
    for (int at = 1; at < callers; at++) {
        if (pthread_create(&threads[at], NULL, call, &share) != 0) {
            errx(1, "cannot start a caller");
        }
    }
    call(&rest);
    for (int at = 1; at < callers; at++) {
        pthread_join(threads[at], NULL);
    }
}

int main(int argc, char **argv) {
    if (argc != 9 || (callers = atoi(argv[7])) < 1 || callers > MAX_CALLERS) {
        errx(2, "run this through `cargo run -p switchless-bench`");
    }
    bool is_ocall = atoi(argv[2]);
    enum payload payload = atoi(argv[3]);
    uint32_t retries = strtoul(argv[4], NULL, 10);
    uint32_t workers = atoi(argv[8]);
    sgx_uswitchless_config_t config = {
        0, is_ocall ? workers : 0, is_ocall ? 0 : workers, retries, retries, {on_start}};
    const void *features[32] = {[SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX] = &config};
    never_sleeps = retries == UINT32_MAX;

    pin(argv[6], argv[5]);
    sgx_status_t status = sgx_create_enclave_ex(argv[1], 0, NULL, NULL, &enclave, NULL,
                                                SGX_CREATE_ENCLAVE_EX_SWITCHLESS, features);
    if (status != SGX_SUCCESS) {
        errx(1, "cannot create the enclave: SGX status %#x", status);
    }
    pin(argv[5], argv[6]);
    /* Intel's worker misses the wake-up of the first ECALL unless it is asleep by then. */
    do {
        usleep(20000);
    } while (counts == NULL);

    for (uint64_t count, made = 0; scanf("%" SCNu64, &count) == 1;) {
        uint64_t warm_up = count / 8 + 1;
        run(is_ocall, payload, warm_up);
        sgx_uswitchless_worker_stats_t before = *counts;
        uint64_t start = nanoseconds();
        run(is_ocall, payload, count);
        uint64_t elapsed = nanoseconds() - start, served = empty.calls;

        made += payload == PAYLOAD_NONE ? warm_up + count : 0;
        if ((!is_ocall && empty_ecalls(enclave, &served) != SGX_SUCCESS) || served != made) {
            errx(1, "%" PRIu64 " of %" PRIu64 " empty calls ran", served, made);
        }
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", elapsed, counts->processed - before.processed,
               counts->missed - before.missed);
        fflush(stdout);
    }
    return sgx_destroy_enclave(enclave) != SGX_SUCCESS;
}
