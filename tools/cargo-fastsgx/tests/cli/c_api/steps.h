/* What the host can ask of the enclave. Each is a mid, and its answer has the same one. */

#include <string.h>

#include <fastsgx.h>

enum {
    /* Adds the value to the global `total`, and answers with that. */
    ADD,
    /* Answers with the bytes reversed, or with the error if there are more than ROOM. */
    REVERSE,
    /* Sends ADD 5 to the enclave that the value names, which answers to the host. */
    RELAY,
    /* Answers, waits for the mid that the value names, and sends that message back. */
    AWAIT,
    /* Answers with the result of misuse(). */
    MISUSE,
    /* Answers with the result of a send in a constructor. */
    CONSTRUCTOR,
    /* Answers with the result of fastsgx_shutdown, which only a native enclave can link. */
    SHUT_DOWN,
    /* Returns the value from the start routine. */
    RETURN,
    /* Never returns. */
    HANG
};

enum { ROOM = 64 };

static inline fastsgx_value number(int64_t value) {
    fastsgx_value result;
    result.i64 = value;
    return result;
}

#define REFUSED(call, error) \
    if ((call) != FASTSGX_ERROR_##error) return __LINE__

/* Makes every invalid send and receive. Returns 0, or the line of the first wrong result. */
static inline int misuse(size_t own) {
    const size_t huge = (size_t)UINT32_MAX + 1;
    static char large[FASTSGX_MAX_BYTES + 1];
    fastsgx_value value = number(7);
    fastsgx_message message;
    /* This message waits throughout, and no refused receive may take it. */
    if (fastsgx_send(own, UINT32_MAX, value) != FASTSGX_OK) return __LINE__;

    REFUSED(fastsgx_send(FASTSGX_ANY, 0, value), INVALID_ARGUMENT);
    REFUSED(fastsgx_send(huge + own, 0, value), INVALID_ARGUMENT);
    REFUSED(fastsgx_send(own, FASTSGX_ANY, value), INVALID_ARGUMENT);
    REFUSED(fastsgx_send(own, huge, value), INVALID_ARGUMENT);
    REFUSED(fastsgx_send(9, 0, value), NO_SUCH_ENCLAVE);
    REFUSED(fastsgx_send(UINT32_MAX, 0, value), NO_SUCH_ENCLAVE);
    REFUSED(fastsgx_recv(FASTSGX_ANY, FASTSGX_ANY, NULL), INVALID_ARGUMENT);
    REFUSED(fastsgx_recv(huge + own, FASTSGX_ANY, &value), INVALID_ARGUMENT);
    REFUSED(fastsgx_recv(FASTSGX_ANY, huge + UINT32_MAX, &value), INVALID_ARGUMENT);
    REFUSED(fastsgx_recv(9, FASTSGX_ANY, &value), NO_SUCH_ENCLAVE);
    REFUSED(fastsgx_send_bytes(own, 0, value, NULL, 1), INVALID_ARGUMENT);
    REFUSED(fastsgx_send_bytes(own, 0, value, large, (size_t)-1), INVALID_ARGUMENT);
    REFUSED(fastsgx_send_bytes(own, 0, value, large, sizeof large), TOO_LARGE);
    REFUSED(fastsgx_recv_message(FASTSGX_ANY, FASTSGX_ANY, NULL, large, 1), INVALID_ARGUMENT);
    REFUSED(fastsgx_recv_message(FASTSGX_ANY, FASTSGX_ANY, &message, NULL, 1), INVALID_ARGUMENT);
    REFUSED(fastsgx_recv_message(own, FASTSGX_ANY, &message, large, (size_t)-1), INVALID_ARGUMENT);
    if (!strstr(fastsgx_strerror(FASTSGX_ERROR_INVALID_ARGUMENT), "null")) return __LINE__;

    if (fastsgx_recv_message(own, FASTSGX_ANY, &message, NULL, 0) != FASTSGX_OK) return __LINE__;
    return message.from == own && message.mid == UINT32_MAX && message.value.i64 == 7 &&
                   message.len == 0 && value.i64 == 7 ? 0 : __LINE__;
}
