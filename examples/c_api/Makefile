# Ping-pong between a host and an enclave that are both C:
#
#     make -C examples/c_api run                  # natively: no SDK, and no protection
#     make -C examples/c_api run SGX_MODE=SIM     # signed, in the SDK's simulator
#     make -C examples/c_api run SGX_MODE=HW      # signed, on SGX hardware

SGX_MODE ?= NATIVE
OUT ?= $(abspath ../../target/c_api)
CFLAGS ?= -std=c99 -O2 -Wall -Wextra
FASTSGX_TOOL ?= cargo fastsgx
BUILD := $(OUT)/$(SGX_MODE)

.PHONY: all run always
all: $(BUILD)/host $(BUILD)/enclave.so

include $(OUT)/fastsgx/fastsgx.mk

run: all
	$(BUILD)/host $(BUILD)/enclave.so

# Everything is made on every run, so a change of FastSGX or of the SDK leaves nothing stale.
$(OUT)/fastsgx/fastsgx.mk: $(if $(MAKE_RESTARTS),,always)
	$(FASTSGX_TOOL) c-api --out $(@D)

$(BUILD)/host: host.c ping_pong.h $(FASTSGX_DIR)/fastsgx.h | $(BUILD)
	$(CC) $(CFLAGS) $(FASTSGX_HOST_CFLAGS) $< -o $@ $(FASTSGX_HOST_LIBS)

$(BUILD)/enclave.so: enclave.c ping_pong.h $(FASTSGX_DIR)/fastsgx.h | $(BUILD)
	$(FASTSGX_LINK_ENCLAVE)

$(BUILD):
	mkdir -p $@
