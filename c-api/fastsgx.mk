# Builds C hosts and enclaves with FastSGX. Include it from the folder that `cargo fastsgx c-api` wrote:
#
#     host: host.c
#     	$(CC) $(FASTSGX_HOST_CFLAGS) $^ -o $@ $(FASTSGX_HOST_LIBS)
#     enclave.so: enclave.c
#     	$(FASTSGX_LINK_ENCLAVE)

FASTSGX_DIR := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))

# HW, SIM for the SDK's simulator, or NATIVE for no SGX at all. Only HW protects anything.
SGX_MODE ?= HW
SGX_SDK ?= /opt/intel/sgxsdk
# The enclave's threads, heap and stack, as sgx_sign reads them.
FASTSGX_CONFIG ?= $(FASTSGX_DIR)/enclave.xml
FASTSGX_SDK_LIBS ?= $(SGX_SDK)/lib64
FASTSGX_TOOL ?= cargo fastsgx

FASTSGX_HOST_CFLAGS = -I$(FASTSGX_DIR)
FASTSGX_HOST_LIBS = $(FASTSGX_DIR)/libfastsgx_host.a -pthread -ldl
# In the simulator, thread-local variables work only with -fPIC. With -fpie they land in the host's.
FASTSGX_ENCLAVE_CFLAGS = -I$(FASTSGX_DIR) -DFASTSGX_ENCLAVE -fPIC -fvisibility=hidden

ifeq ($(SGX_MODE),NATIVE)

# A native enclave is a shared library that calls the host's copy of FastSGX.
FASTSGX_HOST_CFLAGS += -DFASTSGX_NATIVE
FASTSGX_HOST_LIBS += -rdynamic
FASTSGX_LINK_ENCLAVE = $(CC) $(CFLAGS) $(FASTSGX_ENCLAVE_CFLAGS) $(filter-out %.h,$^) -o $@ \
    -shared -Wl,-Bsymbolic

else

ifeq ($(filter HW SIM,$(SGX_MODE)),)
$(error SGX_MODE is "$(SGX_MODE)"; set it to HW, SIM or NATIVE)
endif
ifeq ($(wildcard $(SGX_SDK)/bin/x64/sgx_sign),)
$(error no Intel SGX SDK is in $(SGX_SDK); install it, set SGX_SDK to its folder, or use SGX_MODE=NATIVE)
endif
# The host reads both when it loads a signed enclave.
export SGX_MODE SGX_SDK

fastsgx_key := .fastsgx/development-key.pem
fastsgx_sim := $(if $(filter SIM,$(SGX_MODE)),_sim)
FASTSGX_ENCLAVE_CFLAGS += -nostdinc -ffreestanding -fstack-protector-strong \
    -isystem $(SGX_SDK)/include -isystem $(SGX_SDK)/include/tlibc

# Writes the unsigned image to $@.unsigned, checks it for illegal instructions, and signs it with a
# development key that is made on first use.
define FASTSGX_LINK_ENCLAVE
$(CC) $(CFLAGS) $(FASTSGX_ENCLAVE_CFLAGS) -o $@.unsigned -nostdlib -L$(FASTSGX_SDK_LIBS) \
    -Wl,--whole-archive -lsgx_trts$(fastsgx_sim) -Wl,--no-whole-archive \
    -Wl,--start-group $(filter-out %.h,$^) $(FASTSGX_DIR)/libfastsgx_enclave.a \
    -lsgx_tstdc -lsgx_tcxx -lsgx_tcrypto -lsgx_tservice$(fastsgx_sim) -lgcc -Wl,--end-group \
    -Wl,-z,relro,-z,now,-z,noexecstack,-Bstatic,-Bsymbolic,--no-undefined,--gc-sections \
    -Wl,-pie,-eenclave_entry,--defsym,__ImageBase=0,--build-id=none \
    -Wl,--export-dynamic,--version-script=$(FASTSGX_DIR)/enclave.lds
$(FASTSGX_TOOL) check $@.unsigned
mkdir -p .fastsgx && echo '*' >.fastsgx/.gitignore
flock .fastsgx sh -c 'test -s $(fastsgx_key) || (umask 077 && openssl genrsa -3 -out $(fastsgx_key) 3072)'
$(SGX_SDK)/bin/x64/sgx_sign sign -key $(fastsgx_key) -config $(FASTSGX_CONFIG) -enclave $@.unsigned -out $@
endef

endif
