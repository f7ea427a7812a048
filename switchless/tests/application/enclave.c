#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "calls_t.h"

static uint64_t secrets;

void plain(void) {}

void nothing(void) {}

void secret(void) {
    secrets++;
}

uint64_t secrets_told(void) {
    return secrets;
}

void tell_secret(void) {
    host_tell_secret();
}

uint64_t triple(uint64_t number) {
    return 3 * number;
}

void shout(const char *text, char *loud, size_t len) {
    for (size_t at = 0; at + 1 < len && text[at] != '\0'; at++) {
        loud[at] = toupper(text[at]);
    }
}

void reverse(uint8_t *bytes, size_t len) {
    for (size_t at = 0; at < len / 2; at++) {
        uint8_t first = bytes[at];
        bytes[at] = bytes[len - 1 - at];
        bytes[len - 1 - at] = first;
    }
}

uint64_t ask(uint64_t first, uint64_t count) {
    uint64_t wrong = 0;
    for (uint64_t number = first; number < first + count; number++) {
        uint64_t square = 0;
        wrong += host_square(&square, number) != SGX_SUCCESS || square != number * number;
    }
    return wrong;
}

uint64_t ask_switchless(uint64_t first, uint64_t count) {
    return ask(first, count);
}

void try_ocalls(char *report, size_t len) {
    char greeting[32] = "";
    int result = 0;
    sgx_status_t greeted = host_greet("enclave", greeting, sizeof greeting);
    errno = 0;
    sgx_status_t failed = host_fail(&result, 42);
    snprintf(report, len, "%x \"%s\", %x %d with errno %d", greeted, greeting, failed, result, errno);
}

int hold_trusted(void) {
    int held = -1;
    gate(&held);
    return held;
}

int hold_untrusted(void) {
    int held = -1;
    gate_switchless(&held);
    return held;
}

uint64_t descend(uint64_t depth, uint64_t route) {
    uint64_t below = 0;
    if (depth != 0) {
        (route & 1 ? host_descend_switchless : host_descend)(&below, depth - 1, route >> 1);
    }
    return 10 * below + depth + 1;
}
