/* Sends pings to the enclave whose path is the argument, and checks each pong. */

#include <stdio.h>
#include <stdlib.h>

#include <fastsgx.h>

#include "ping_pong.h"

enum { ENCLAVE = 1, ROUNDS = 100000 };

static void check(int error) {
    if (error != FASTSGX_OK) {
        fprintf(stderr, "error: %s\n", fastsgx_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: host ENCLAVE\n");
        return 2;
    }
    pthread_t worker;
    check(fastsgx_initialize(1, argv[1]));
    check(fastsgx_new_worker(&worker, ENCLAVE));

    for (uint64_t round = 0; round < ROUNDS; round++) {
        fastsgx_value ping = {.u64 = round}, pong;
        check(fastsgx_send(ENCLAVE, PING, ping));
        check(fastsgx_recv(ENCLAVE, PONG, &pong));
        if (pong.u64 != round + 1) {
            fprintf(stderr, "error: a ping got the wrong pong\n");
            return 1;
        }
    }

    check(fastsgx_shutdown());
    pthread_join(worker, NULL);
    printf("%d pings got the right pongs.\n", ROUNDS);
    return 0;
}
