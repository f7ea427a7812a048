/* Performs the steps of steps.h. */

#include "steps.h"

/* The host has a global of this name too. */
int64_t total;

static int constructor_result;
static __thread volatile size_t awaited;

__attribute__((constructor)) static void send_early(void) {
    /* Hardware forbids this instruction, so the image passes its check only with the handler. */
    unsigned leaf = 0;
    __asm__ volatile("cpuid" : "+a"(leaf) : : "rbx", "rcx", "rdx");
    constructor_result = fastsgx_send(FASTSGX_HOST, CONSTRUCTOR, number(0));
}

extern int fastsgx_shutdown(void) __attribute__((weak, visibility("default")));

int fastsgx_start_routine(void) {
    for (;;) {
        struct {
            char bytes[ROOM], after[8];
        } room = {"", "canary"};
        char reversed[ROOM];
        fastsgx_message step;
        int error = fastsgx_recv_message(FASTSGX_ANY, FASTSGX_ANY, &step, room.bytes, ROOM);
        if (strcmp(room.after, "canary") != 0) {
            return 99;
        }
        if (error == FASTSGX_ERROR_TOO_LARGE) {
            fastsgx_send(step.from, step.mid, number(error));
            continue;
        } else if (error != FASTSGX_OK) {
            return error;
        }

        fastsgx_value answer = step.value;
        switch (step.mid) {
        case ADD:
            answer.i64 = __atomic_add_fetch(&total, step.value.i64, __ATOMIC_RELAXED);
            break;
        case REVERSE:
            for (size_t at = 0; at < step.len; at++) {
                reversed[at] = room.bytes[step.len - 1 - at];
            }
            fastsgx_send_bytes(step.from, REVERSE, answer, reversed, step.len);
            continue;
        case RELAY:
            fastsgx_send(step.value.u64, ADD, number(5));
            continue;
        case AWAIT:
            awaited = step.value.u64;
            fastsgx_send(FASTSGX_HOST, AWAIT, answer);
            fastsgx_recv(FASTSGX_HOST, awaited, &answer);
            step.mid = awaited;
            break;
        case MISUSE:
            answer.i64 = misuse(step.value.u64);
            break;
        case CONSTRUCTOR:
            answer.i64 = constructor_result;
            break;
        case SHUT_DOWN:
            answer.i64 = fastsgx_shutdown ? fastsgx_shutdown() : 0;
            break;
        case RETURN:
            return (int)step.value.i64;
        case HANG:
            for (fastsgx_send(FASTSGX_HOST, HANG, answer);;) {
            }
        }
        fastsgx_send(FASTSGX_HOST, step.mid, answer);
    }
}
