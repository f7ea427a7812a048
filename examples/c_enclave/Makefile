# Builds, signs and runs the example against an installed Intel SGX SDK:
#
#     make -C examples/c_enclave SGX_MODE=SIM

SGX_SDK ?= /opt/intel/sgxsdk
SGX_MODE ?= HW
OUT ?= $(abspath ../../target/c_enclave)

ifeq ($(wildcard $(SGX_SDK)/bin/x64/sgx_edger8r),)
$(error no Intel SGX SDK is in $(SGX_SDK); install it, or set SGX_SDK to its folder)
endif
ifeq ($(SGX_MODE),SIM)
SIM := _sim
export LD_LIBRARY_PATH := $(SGX_SDK)/sdk_libs$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))
else ifneq ($(SGX_MODE),HW)
$(error SGX_MODE is "$(SGX_MODE)"; set it to HW or SIM)
endif

# Everything but the key is made on every run, so a change of SDK or mode leaves nothing stale.
.PHONY: run image stubs worker

run: image
	SGX_SDK=$(SGX_SDK) SGX_URTS=sgx_urts$(SIM) STUBS_DIR=$(OUT) \
	    cargo run --release -p c-enclave-host -- $(OUT)/enclave.signed.so

# Writes libc_enclave_worker.a and fastsgx.edl.
worker:
	cargo fastsgx build --lib -p c-enclave-worker --out $(OUT)

stubs: worker
	$(SGX_SDK)/bin/x64/sgx_edger8r --search-path $(OUT) --trusted-dir $(OUT) --untrusted-dir $(OUT) \
	    enclave/enclave.edl
	$(CC) -O2 -fPIC -I$(SGX_SDK)/include -c $(OUT)/enclave_u.c -o $(OUT)/enclave_u.o
	$(AR) rcs $(OUT)/libenclave_u.a $(OUT)/enclave_u.o

image: stubs $(OUT)/development.pem
	$(CC) -O2 -Wall -Wextra -nostdinc -ffreestanding -fvisibility=hidden -fpie -fstack-protector-strong \
	    -I$(OUT) -I$(SGX_SDK)/include -I$(SGX_SDK)/include/tlibc \
	    enclave/enclave.c $(OUT)/enclave_t.c -o $(OUT)/enclave.so -nostdlib -L$(SGX_SDK)/lib64 \
	    -Wl,--whole-archive -lsgx_trts$(SIM) -Wl,--no-whole-archive \
	    -Wl,--start-group $(OUT)/libc_enclave_worker.a \
	    -lsgx_tstdc -lsgx_tcxx -lsgx_tcrypto -lsgx_tservice$(SIM) -Wl,--end-group \
	    -Wl,-z,relro,-z,now,-z,noexecstack,-Bstatic,-Bsymbolic,--no-undefined,-pie,-eenclave_entry \
	    -Wl,--export-dynamic,--defsym,__ImageBase=0,--gc-sections,--version-script=enclave/enclave.lds
	$(SGX_SDK)/bin/x64/sgx_sign sign -key $(OUT)/development.pem -config enclave/config.xml \
	    -enclave $(OUT)/enclave.so -out $(OUT)/enclave.signed.so

$(OUT)/development.pem:
	mkdir -p $(OUT)
	openssl genrsa -3 -out $@ 3072
