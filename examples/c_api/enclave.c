/* Answers each ping with the next number, until the runtime shuts down. */

#include <fastsgx.h>

#include "ping_pong.h"

int fastsgx_start_routine(void) {
    for (;;) {
        fastsgx_value value;
        int error = fastsgx_recv(FASTSGX_HOST, PING, &value);
        if (error != FASTSGX_OK) {
            return error;
        }
        value.u64++;
        error = fastsgx_send(FASTSGX_HOST, PONG, value);
        if (error != FASTSGX_OK) {
            return error;
        }
    }
}
