/* The work of both directions. Before it is included, EMPTY, IN and IN_OUT name the three calls
 * that this side makes, and CALLEE(name) those that it serves. */

#include <stdint.h>

enum payload { PAYLOAD_NONE, PAYLOAD_IN, PAYLOAD_IN_OUT };
enum { WORDS = 128 };

/* It has its cache lines to itself. */
static struct { _Alignas(128) uint64_t calls; } empty;

void CALLEE(empty)(void) {
    __atomic_fetch_add(&empty.calls, 1, __ATOMIC_RELAXED);
}

uint64_t CALLEE(in)(const uint64_t *words) {
    uint64_t sum = 0;
    for (int at = 0; at < WORDS; at++) {
        sum += words[at];
    }
    return sum;
}

void CALLEE(in_out)(uint64_t *words) {
    for (int at = 0; at < WORDS; at++) {
        words[at]++;
    }
}

/* Makes the calls, each with new contents, and gives the number of wrong results. */
static uint64_t make_calls(enum payload payload, uint64_t count) {
    uint64_t wrong = 0, words[WORDS];
    for (uint64_t call = 0; call < count; call++) {
        if (payload == PAYLOAD_NONE) {
            wrong += EMPTY() != SGX_SUCCESS;
            continue;
        }
        for (int at = 0; at < WORDS; at++) {
            words[at] = call + at;
        }
        if (payload == PAYLOAD_IN) {
            uint64_t sum = 0;
            wrong += IN(&sum, words) != SGX_SUCCESS || sum != WORDS * call + WORDS * (WORDS - 1) / 2;
        } else {
            uint64_t difference = IN_OUT(words);
            for (int at = 0; at < WORDS; at++) {
                difference |= words[at] ^ (call + at + 1);
            }
            wrong += difference != 0;
        }
    }
    return wrong;
}
