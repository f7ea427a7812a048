/* FastSGX for C and C++: threads of SGX enclaves and of the host exchange messages.
 *
 * A domain is the host, whose eid is 0, or an enclave. A worker is a thread that sends and receives
 * for one domain. Each call returns FASTSGX_OK or one of the negative errors below.
 *
 * Define FASTSGX_ENCLAVE in an enclave's sources, which hides the host's calls. Define
 * FASTSGX_NATIVE in the host's to run the enclaves without SGX, which protects nothing.
 * fastsgx.mk sets both. */

#ifndef FASTSGX_H
#define FASTSGX_H

#include <stddef.h>
#include <stdint.h>
#ifndef FASTSGX_ENCLAVE
#include <pthread.h>
#include <stdarg.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum {
    FASTSGX_OK = 0,
    /* A pointer is null, or a number is out of range. */
    FASTSGX_ERROR_INVALID_ARGUMENT = -1,
    /* fastsgx_initialize has not succeeded yet. */
    FASTSGX_ERROR_NOT_INITIALIZED = -2,
    /* A process can initialize only once. */
    FASTSGX_ERROR_ALREADY_INITIALIZED = -3,
    /* The calling thread is not a worker. */
    FASTSGX_ERROR_NOT_A_WORKER = -4,
    /* A native enclave has made a call that only the host may make. */
    FASTSGX_ERROR_HOST_ONLY = -5,
    /* No domain has this eid. */
    FASTSGX_ERROR_NO_SUCH_ENCLAVE = -6,
    /* The runtime is shutting down, or has shut down. */
    FASTSGX_ERROR_STOPPED = -7,
    /* The other enclave has failed, or its last worker has returned an error. */
    FASTSGX_ERROR_PEER_GONE = -8,
    /* The bytes exceed FASTSGX_MAX_BYTES, or the receiver's capacity. */
    FASTSGX_ERROR_TOO_LARGE = -9,
    /* Messages that no receive matches fill the queue. A wider filter recovers. */
    FASTSGX_ERROR_BACKLOG = -10,
    /* The shared memory holds something that no honest domain writes. */
    FASTSGX_ERROR_CORRUPT = -11,
    /* The runtime belongs to the parent process. */
    FASTSGX_ERROR_FORKED = -12,
    /* The heap is used up. */
    FASTSGX_ERROR_OUT_OF_MEMORY = -13,
    /* An enclave could not be loaded. */
    FASTSGX_ERROR_LOAD = -14,
    /* No further worker can be created, or the enclave has refused it. */
    FASTSGX_ERROR_CANNOT_START = -15,
    /* A worker has returned an error, or its enclave has crashed. */
    FASTSGX_ERROR_WORKER_FAILED = -16,
    /* A worker did not return at shutdown. */
    FASTSGX_ERROR_STUCK = -17,
    /* The operating system refused a resource, or something else failed. */
    FASTSGX_ERROR_OTHER = -18
};

/* The host's eid. */
#define FASTSGX_HOST ((size_t)0)
/* As the eid or the mid of a receive, it matches all. It equals -1. */
#define FASTSGX_ANY SIZE_MAX
#define FASTSGX_MAX_ENCLAVES 64
/* The most bytes that one message can carry. */
#define FASTSGX_MAX_BYTES ((size_t)1 << 20)

/* The content of a message: one word. The host can read and change it. */
typedef union fastsgx_value {
    uint64_t u64;
    int64_t i64;
    double f64;
    void *ptr;
} fastsgx_value;

/* What fastsgx_recv_message reports. The host can forge every field. */
typedef struct fastsgx_message {
    size_t from;
    size_t mid;
    fastsgx_value value;
    /* The number of bytes that came with it. */
    size_t len;
} fastsgx_message;

/* Each enclave defines this function, and each of its workers runs it. Returning FASTSGX_OK or
 * FASTSGX_ERROR_STOPPED is a clean end. Use positive numbers for errors of your own. The host
 * learns the result. No exception, longjmp or pthread_exit may leave the function. */
int fastsgx_start_routine(void);

/* Sends `value` to the domain `eid`, with a message id `mid` of at most UINT32_MAX. It blocks only
 * while that domain's queue is full. */
int fastsgx_send(size_t eid, size_t mid, fastsgx_value value);

/* Blocks until a message from `eid` with the id `mid` arrives, and stores its value. Messages that
 * do not match are kept for later receives. */
int fastsgx_recv(size_t eid, size_t mid, fastsgx_value *value);

/* Like fastsgx_send, with a copy of `len` bytes. `bytes` may be null if `len` is 0. */
int fastsgx_send_bytes(size_t eid, size_t mid, fastsgx_value value, const void *bytes, size_t len);

/* Like fastsgx_recv, but it also reports the sender and the mid, and copies the message's bytes to
 * `bytes`, which may be null if `capacity` is 0. If they do not fit, it fills in `message`, drops
 * the bytes and returns FASTSGX_ERROR_TOO_LARGE. */
int fastsgx_recv_message(size_t eid, size_t mid, fastsgx_message *message, void *bytes,
                         size_t capacity);

/* Returns a constant text for any result. */
const char *fastsgx_strerror(int error);

#ifndef FASTSGX_ENCLAVE

/* The enclaves are plain shared libraries, and nothing protects them. */
#define FASTSGX_LOAD_NATIVE 1u
/* Signed enclaves run in debug mode, in which the host can read all their memory. */
#define FASTSGX_LOAD_DEBUG 2u

/* Like fastsgx_initialize, with an array of paths, and with 0 or one of the two flags above. */
int fastsgx_initialize_array(size_t nenclaves, const char *const *paths, unsigned flags);

/* Starts the runtime and loads `nenclaves` enclaves, whose paths follow as `const char *`. They get
 * the eids 1, 2 and so on, and the calling thread becomes a worker of the host. Signed enclaves run
 * on hardware, unless the environment has SGX_MODE=SIM. After a failure it may be called again. */
static inline int fastsgx_initialize(size_t nenclaves, ...) {
    const char *paths[FASTSGX_MAX_ENCLAVES] = {NULL};
    va_list arguments;
    size_t at;
    va_start(arguments, nenclaves);
    for (at = 0; at < nenclaves && nenclaves <= FASTSGX_MAX_ENCLAVES; at++) {
        paths[at] = va_arg(arguments, const char *);
    }
    va_end(arguments);
#ifdef FASTSGX_NATIVE
    return fastsgx_initialize_array(nenclaves, paths, FASTSGX_LOAD_NATIVE);
#else
    return fastsgx_initialize_array(nenclaves, paths, 0);
#endif
}

/* Starts a worker that runs fastsgx_start_routine in the enclave `eid`, and returns once it is
 * inside.
 *
 * Unless `tid` is null, it gets a thread to pass to pthread_join or pthread_detach. That thread only
 * waits for the worker. Its result, cast to intptr_t, is FASTSGX_OK after a clean end, and otherwise
 * what the start routine returned, or FASTSGX_ERROR_WORKER_FAILED if the enclave has crashed. */
int fastsgx_new_worker(pthread_t *tid, size_t eid);

/* Makes the calling thread a worker of the host until it ends, unless it is one already. */
int fastsgx_register_thread(void);

/* Ends the runtime, and waits for the enclaves' workers. Every later send fails with
 * FASTSGX_ERROR_STOPPED, and so does a receive once no earlier message is left for it. It returns
 * FASTSGX_ERROR_WORKER_FAILED if any worker has not ended cleanly. */
int fastsgx_shutdown(void);

/* Returns the cause of this thread's last failed call, with its details, or "" if none has failed.
 * The text is valid until the thread's next failed call, or its end. */
const char *fastsgx_last_error(void);

#endif

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
