/* The message ids that the host and the enclave agree on. */

enum { PING, PONG };
