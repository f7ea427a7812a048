# A project outside the checkout. The test copies this folder, and writes FastSGX to fastsgx/.

CFLAGS = -std=c99 -O2 -Wall -Wextra -Wpedantic -Werror -D_POSIX_C_SOURCE=200809L

all: host enclave.so

include fastsgx/fastsgx.mk

host: host.c steps.h
	$(CC) $(CFLAGS) $(FASTSGX_HOST_CFLAGS) $< -o $@ $(FASTSGX_HOST_LIBS)

enclave.so: enclave.c steps.h
	$(FASTSGX_LINK_ENCLAVE)
