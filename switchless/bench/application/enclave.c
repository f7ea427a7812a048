#include "calls_t.h"

#define EMPTY ocall_empty
#define IN ocall_in
#define IN_OUT ocall_in_out
#define CALLEE(name) ecall_##name
#include "work.h"

uint64_t make_ocalls(int payload, uint64_t count) {
    return make_calls(payload, count);
}

uint64_t empty_ecalls(void) {
    return empty.calls;
}
