/* Creates a baseline enclave. It is C because the layout of the switchless settings differs from
 * one SDK to the next. */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include <sgx_urts.h>
#include <sgx_uswitchless.h>

typedef const sgx_uswitchless_worker_stats_t *counts_t;

static _Thread_local bool is_creator;
static _Atomic counts_t started;

static void on_start(sgx_uswitchless_worker_type_t type, sgx_uswitchless_worker_event_t event,
                     counts_t counts) {
    (void)type;
    (void)event;
    started = counts;
}

/* Beside its workers, Intel's library gives each enclave a thread that polls every 50 us for
 * switchless OCALLs to wake a worker for. There are none here, and it would disturb every
 * contender's turns, Intel's too. The linker sends the library's naps here, where that thread ends. */
int __real_usleep(useconds_t micros);
int __wrap_usleep(useconds_t micros) {
    if (!is_creator) {
        pthread_exit(NULL);
    }
    return __real_usleep(micros);
}

/* With `retries_before_sleep` above zero the enclave has one switchless worker, and `counts` comes
 * to point at the library's own counts. One thread calls this at a time. */
sgx_status_t baseline_create(const char *image, uint32_t retries_before_sleep,
                             uint32_t retries_before_fallback, sgx_enclave_id_t *id,
                             counts_t *counts) {
    if (retries_before_sleep == 0) {
        return sgx_create_enclave(image, 0, NULL, NULL, id, NULL);
    }
    sgx_uswitchless_config_t config = {
        .num_tworkers = 1,
        .retries_before_sleep = retries_before_sleep,
        .retries_before_fallback = retries_before_fallback,
        .callback_func[SGX_USWITCHLESS_WORKER_EVENT_START] = on_start,
    };
    const void *features[32] = {[SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX] = &config};
    is_creator = true;
    started = NULL;
    sgx_status_t status = sgx_create_enclave_ex(image, 0, NULL, NULL, id, NULL,
                                                SGX_CREATE_ENCLAVE_EX_SWITCHLESS, features);
    while (status == SGX_SUCCESS && (*counts = started) == NULL) {
        sched_yield();
    }
    return status;
}
