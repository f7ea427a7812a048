/* `host` prints the names of the scenarios, and `host SCENARIO` runs one on ./enclave.so. */

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steps.h"

#define ENCLAVE "enclave.so"
#ifdef FASTSGX_NATIVE
enum { IS_NATIVE = 1 };
#else
enum { IS_NATIVE = 0 };
#endif

/* No enclave may reach it. */
int64_t total = 1000;

static void equal(int line, int64_t found, int64_t expected) {
    if (found != expected) {
        fprintf(stderr, "line %d: %lld is not %lld (last error: %s)\n", line, (long long)found,
                (long long)expected, fastsgx_last_error());
        _exit(1);
    }
}
#define EQUAL(found, expected) equal(__LINE__, (int64_t)(found), (int64_t)(expected))
#define OK(call) EQUAL(call, FASTSGX_OK)
#define FAILS(call, error, words) \
    (EQUAL(call, FASTSGX_ERROR_##error), EQUAL(strstr(fastsgx_last_error(), words) != NULL, 1))

static int64_t ask(size_t eid, size_t mid, int64_t value) {
    fastsgx_value answer;
    OK(fastsgx_send(eid, mid, number(value)));
    OK(fastsgx_recv(eid, mid, &answer));
    return answer.i64;
}

static intptr_t join(pthread_t thread) {
    void *result;
    OK(pthread_join(thread, &result));
    return (intptr_t)result;
}

static pthread_t spawn(void *(*routine)(void *), intptr_t argument) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, routine, (void *)argument));
    return thread;
}

static pthread_t start(void) {
    pthread_t worker;
    OK(fastsgx_initialize(1, ENCLAVE));
    OK(fastsgx_new_worker(&worker, 1));
    return worker;
}

static void two_enclaves_from_one_file_have_their_own_variables(void) {
    fastsgx_message message;
    OK(fastsgx_initialize(2, ENCLAVE, ENCLAVE));
    OK(fastsgx_new_worker(NULL, 1));
    OK(fastsgx_new_worker(NULL, 2));
    EQUAL(ask(1, ADD, 40), 40);
    EQUAL(ask(2, ADD, -2), -2);
    OK(fastsgx_send(1, RELAY, number(2)));
    OK(fastsgx_recv_message(-1, -1, &message, NULL, 0));
    EQUAL(message.from == 2 && message.mid == ADD && message.value.i64 == 3, 1);
    EQUAL(total, 1000);
    OK(fastsgx_shutdown());
}

static void a_receive_keeps_what_does_not_match(void) {
    fastsgx_value value;
    OK(fastsgx_initialize(0));
    value.f64 = 0.5;
    OK(fastsgx_send(FASTSGX_HOST, 1, value));
    value.ptr = &total;
    OK(fastsgx_send(FASTSGX_HOST, 2, value));
    OK(fastsgx_recv(FASTSGX_ANY, 2, &value));
    EQUAL(value.ptr == &total, 1);
    OK(fastsgx_recv(FASTSGX_HOST, FASTSGX_ANY, &value));
    EQUAL(value.f64 == 0.5, 1);
    EQUAL(*fastsgx_last_error(), 0);
}

/* Four threads are inside at once, and each waits for a mid of its own. */
static void each_thread_of_an_enclave_has_its_own_worker(void) {
    pthread_t workers[4];
    OK(fastsgx_initialize(1, ENCLAVE));
    for (int at = 0; at < 4; at++) {
        OK(fastsgx_new_worker(&workers[at], 1));
        EQUAL(ask(1, AWAIT, 100 + at), 100 + at);
    }
    for (int at = 0; at < 4; at++) {
        EQUAL(ask(1, 100 + at, at), at);
        OK(fastsgx_send(1, RETURN, number(0)));
        OK(join(workers[at]));
    }
    /* These use the same TCSs again. */
    for (int round = 0; round < 20; round++) {
        OK(fastsgx_new_worker(&workers[0], 1));
        EQUAL(ask(1, ADD, 1), round + 1);
        OK(fastsgx_send(1, RETURN, number(0)));
        OK(join(workers[0]));
    }
    OK(fastsgx_shutdown());
}

static void bytes_are_copied_and_never_overrun_the_receiver(void) {
    static char large[FASTSGX_MAX_BYTES];
    const size_t too_long[] = {ROOM + 1, sizeof large};
    char bytes[8] = "......";
    fastsgx_message message;
    start();
    OK(fastsgx_send_bytes(1, REVERSE, number(9), "abc", 3));
    OK(fastsgx_recv_message(1, REVERSE, &message, bytes, sizeof bytes));
    EQUAL(message.len == 3 && message.value.i64 == 9 && strcmp(bytes, "cba...") == 0, 1);

    OK(fastsgx_send_bytes(1, REVERSE, number(0), NULL, 0));
    OK(fastsgx_recv_message(1, REVERSE, &message, NULL, 0));
    EQUAL(message.len, 0);

    memset(large, 'x', sizeof large);
    OK(fastsgx_send_bytes(1, REVERSE, number(0), large, ROOM));
    FAILS(fastsgx_recv_message(1, REVERSE, &message, bytes, 4), TOO_LARGE, "capacity");
    EQUAL(message.len == ROOM && strcmp(bytes, "cba...") == 0, 1);

    /* Neither kind of receive keeps a buffer, or the quota would run out. */
    for (int round = 0; round < 100; round++) {
        OK(fastsgx_send_bytes(1, REVERSE, number(0), large, too_long[round % 2]));
        OK(fastsgx_recv(1, REVERSE, &message.value));
        EQUAL(message.value.i64, FASTSGX_ERROR_TOO_LARGE);
        OK(fastsgx_send_bytes(FASTSGX_HOST, 0, number(0), large, sizeof large));
        OK(fastsgx_recv(FASTSGX_HOST, 0, &message.value));
    }
    OK(fastsgx_shutdown());
}

static void invalid_arguments_are_refused_on_both_sides(void) {
    fastsgx_value value;
    start();
    EQUAL(misuse(FASTSGX_HOST), 0);
    EQUAL(ask(1, MISUSE, 1), 0);
    FAILS(fastsgx_recv(1, 0, NULL), INVALID_ARGUMENT, "value is null");
    FAILS(fastsgx_recv(2, 0, &value), NO_SUCH_ENCLAVE, "eid 2");
    FAILS(fastsgx_new_worker(NULL, 2), NO_SUCH_ENCLAVE, "eid 2");
    FAILS(fastsgx_new_worker(NULL, FASTSGX_HOST), INVALID_ARGUMENT, "fastsgx_register_thread");
    FAILS(fastsgx_new_worker(NULL, ((size_t)1 << 32) + 1), INVALID_ARGUMENT, "eid");
    OK(fastsgx_shutdown());
}

static void a_failed_initialize_names_its_cause_and_can_be_repeated(void) {
    static char long_path[3000];
    const char *paths[] = {ENCLAVE};
    memset(long_path, 'x', sizeof long_path - 1);
    FAILS(fastsgx_initialize(2, ENCLAVE, (const char *)NULL), INVALID_ARGUMENT, "enclave 2 is null");
    FAILS(fastsgx_initialize_array(1, NULL, 0), INVALID_ARGUMENT, "null");
    FAILS(fastsgx_initialize(FASTSGX_MAX_ENCLAVES + 1), INVALID_ARGUMENT, "at most 64");
    FAILS(fastsgx_initialize_array(1, paths, 3), INVALID_ARGUMENT, "flags is 3");
    FAILS(fastsgx_initialize(2, ENCLAVE, "missing.so"), LOAD, "missing.so");
    FAILS(fastsgx_initialize(1, "."), LOAD, "not a file");
    FAILS(fastsgx_initialize(1, "host.c"), LOAD, "ELF");
    FAILS(fastsgx_initialize(1, long_path), LOAD, "xxx");
    /* Neither kind of enclave passes for the other. */
    if (IS_NATIVE) {
        FAILS(fastsgx_initialize(1, "empty.so"), LOAD, "no fastsgx_start_routine");
        FAILS(fastsgx_initialize_array(1, paths, 0), LOAD, "not linked as an enclave");
    } else {
        FAILS(fastsgx_initialize_array(1, paths, FASTSGX_LOAD_NATIVE), LOAD, "an SGX image");
    }
    OK(fastsgx_initialize_array(1, paths, IS_NATIVE ? FASTSGX_LOAD_NATIVE : FASTSGX_LOAD_DEBUG));
    OK(fastsgx_new_worker(NULL, 1));
    EQUAL(ask(1, ADD, 1), 1);
}

static void *expect_of_every_call(void *error) {
    fastsgx_message message;
    EQUAL(fastsgx_send(1, ADD, number(0)), (intptr_t)error);
    EQUAL(fastsgx_send_bytes(1, ADD, number(0), "a", 1), (intptr_t)error);
    EQUAL(fastsgx_recv(FASTSGX_ANY, FASTSGX_ANY, &message.value), (intptr_t)error);
    EQUAL(fastsgx_recv_message(FASTSGX_ANY, FASTSGX_ANY, &message, NULL, 0), (intptr_t)error);
    if ((intptr_t)error != FASTSGX_ERROR_NOT_A_WORKER) {
        EQUAL(fastsgx_new_worker(NULL, 1), (intptr_t)error);
        EQUAL(fastsgx_register_thread(), (intptr_t)error);
        EQUAL(fastsgx_shutdown(), (intptr_t)error);
    }
    EQUAL(strcmp(fastsgx_last_error(), fastsgx_strerror((int)(intptr_t)error)), 0);
    return NULL;
}

static void calls_before_initialize_and_after_shutdown_fail(void) {
    expect_of_every_call((void *)FASTSGX_ERROR_NOT_INITIALIZED);
    pthread_t worker = start();
    FAILS(fastsgx_initialize(1, ENCLAVE), ALREADY_INITIALIZED, "only once");
    EQUAL(ask(1, ADD, 1), 1);
    OK(fastsgx_shutdown());
    OK(join(worker));
    expect_of_every_call((void *)FASTSGX_ERROR_STOPPED);
    join(spawn(expect_of_every_call, FASTSGX_ERROR_STOPPED));
    FAILS(fastsgx_initialize(1, ENCLAVE), ALREADY_INITIALIZED, "only once");
}

static void *register_and_ask(void *mid) {
    OK(fastsgx_register_thread());
    OK(fastsgx_register_thread());
    EQUAL(ask(1, (size_t)mid, 5), 5);
    return NULL;
}

static void only_workers_send_and_receive(void) {
    start();
    EQUAL(fastsgx_recv(1, 0, NULL), FASTSGX_ERROR_INVALID_ARGUMENT);
    join(spawn(expect_of_every_call, FASTSGX_ERROR_NOT_A_WORKER));
    /* Each thread has its own last error. */
    EQUAL(strcmp(fastsgx_last_error(), "value is null"), 0);
    EQUAL(ask(1, CONSTRUCTOR, 0), FASTSGX_ERROR_NOT_A_WORKER);
    EQUAL(ask(1, SHUT_DOWN, 0), IS_NATIVE ? FASTSGX_ERROR_HOST_ONLY : 0);
    /* More threads than the runtime has workers, so each must give its own back. */
    for (intptr_t mid = 100; mid < 400; mid++) {
        join(spawn(register_and_ask, mid));
    }
    OK(fastsgx_shutdown());
}

static void *block_in_recv(void *unused) {
    fastsgx_value value;
    OK(fastsgx_register_thread());
    OK(fastsgx_send(FASTSGX_HOST, 1, number(0)));
    FAILS(fastsgx_recv(1, ADD, &value), STOPPED, "shut");
    return unused;
}

static void shutdown_wakes_a_blocked_host_thread(void) {
    fastsgx_value value;
    start();
    pthread_t thread = spawn(block_in_recv, 0);
    OK(fastsgx_recv(FASTSGX_HOST, 1, &value));
    OK(fastsgx_shutdown());
    join(thread);
}

static void a_workers_error_reaches_join_peers_and_shutdown(void) {
    fastsgx_value value;
    pthread_t worker = start();
    OK(fastsgx_send(1, RETURN, number(FASTSGX_ERROR_BACKLOG)));
    FAILS(fastsgx_recv(1, ADD, &value), PEER_GONE, "returned an error");
    EQUAL(join(worker), FASTSGX_ERROR_BACKLOG);
    OK(fastsgx_new_worker(&worker, 1));
    OK(fastsgx_send(1, RETURN, number(7)));
    EQUAL(join(worker), 7);
    FAILS(fastsgx_shutdown(), WORKER_FAILED, "returned -10: messages that no receive matches");
}

static void shutdown_reports_a_worker_that_nobody_joins(void) {
    OK(fastsgx_initialize(1, ENCLAVE));
    OK(fastsgx_new_worker(NULL, 1));
    OK(fastsgx_send(1, RETURN, number(7)));
    FAILS(fastsgx_shutdown(), WORKER_FAILED, "returned 7");
}

static void shutdown_gives_up_on_a_worker_that_never_returns(void) {
    start();
    ask(1, HANG, 0);
    FAILS(fastsgx_shutdown(), STUCK, "did not return");
}

static void the_limit_of_workers_is_an_error(void) {
    int workers = 1;
    start();
    while (fastsgx_new_worker(NULL, 1) == FASTSGX_OK) {
        workers++;
    }
    FAILS(fastsgx_new_worker(NULL, 1), CANNOT_START, IS_NATIVE ? "all 256 workers" : "TCSNum is 8");
    EQUAL(workers, IS_NATIVE ? 255 : 8);
    OK(fastsgx_shutdown());
}

static void a_forked_child_cannot_use_the_runtime(void) {
    int status;
    start();
    pid_t child = fork();
    if (child == 0) {
        expect_of_every_call((void *)FASTSGX_ERROR_FORKED);
        FAILS(fastsgx_initialize(0), FORKED, "parent");
        _exit(0);
    }
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
    EQUAL(ask(1, ADD, 1), 1);
}

static void ask_and_shut_down(void) {
    EQUAL(ask(1, ADD, 1), 1);
    OK(fastsgx_shutdown());
    FAILS(fastsgx_shutdown(), STOPPED, "shut down");
    _exit(0);
}

static void a_handler_of_atexit_can_still_call(void) {
    start();
    atexit(ask_and_shut_down);
    exit(1);
}

static void each_error_has_a_text_of_its_own(void) {
    const char *unknown = fastsgx_strerror(1);
    EQUAL(strcmp(fastsgx_strerror(FASTSGX_ERROR_OTHER - 1), unknown), 0);
    EQUAL(strstr(fastsgx_strerror(FASTSGX_ERROR_CORRUPT), "corrupt") != NULL, 1);
    EQUAL(strstr(fastsgx_strerror(FASTSGX_ERROR_OUT_OF_MEMORY), "heap") != NULL, 1);
    for (int error = FASTSGX_ERROR_OTHER; error <= FASTSGX_OK; error++) {
        for (int other = error + 1; other <= 1; other++) {
            EQUAL(strcmp(fastsgx_strerror(error), fastsgx_strerror(other)) != 0, 1);
        }
    }
}

#define SCENARIO(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(two_enclaves_from_one_file_have_their_own_variables),
    SCENARIO(a_receive_keeps_what_does_not_match),
    SCENARIO(each_thread_of_an_enclave_has_its_own_worker),
    SCENARIO(bytes_are_copied_and_never_overrun_the_receiver),
    SCENARIO(invalid_arguments_are_refused_on_both_sides),
    SCENARIO(a_failed_initialize_names_its_cause_and_can_be_repeated),
    SCENARIO(calls_before_initialize_and_after_shutdown_fail),
    SCENARIO(only_workers_send_and_receive),
    SCENARIO(shutdown_wakes_a_blocked_host_thread),
    SCENARIO(a_workers_error_reaches_join_peers_and_shutdown),
    SCENARIO(shutdown_reports_a_worker_that_nobody_joins),
    SCENARIO(shutdown_gives_up_on_a_worker_that_never_returns),
    SCENARIO(the_limit_of_workers_is_an_error),
    SCENARIO(a_forked_child_cannot_use_the_runtime),
    SCENARIO(a_handler_of_atexit_can_still_call),
    SCENARIO(each_error_has_a_text_of_its_own),
};

int main(int argc, char **argv) {
    /* A call that hangs ends the scenario. */
    alarm(100);
    for (size_t at = 0; at < sizeof scenarios / sizeof *scenarios; at++) {
        if (argc == 1) {
            puts(scenarios[at].name);
        } else if (strcmp(argv[1], scenarios[at].name) == 0) {
            scenarios[at].run();
            return 0;
        }
    }
    return argc != 1;
}
