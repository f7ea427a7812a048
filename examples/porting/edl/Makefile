# Builds, signs and runs the application, with Intel's switchless libraries or with FastSGX's:
#
#     make -C examples/porting/edl SGX_MODE=SIM SWITCHLESS=intel
#     make -C examples/porting/edl SGX_MODE=SIM SWITCHLESS=fastsgx

SGX_SDK ?= /opt/intel/sgxsdk
SGX_MODE ?= HW
SWITCHLESS ?= fastsgx
OUT ?= $(abspath ../../../target/porting-edl)

# This is all that relinking changes.
ifeq ($(SWITCHLESS),intel)
TRUSTED_SWITCHLESS := -lsgx_tswitchless
UNTRUSTED_SWITCHLESS := -lsgx_uswitchless
else ifeq ($(SWITCHLESS),fastsgx)
TRUSTED_SWITCHLESS := -L$(OUT) -lfastsgx_tswitchless
UNTRUSTED_SWITCHLESS := -L$(OUT) -lfastsgx_uswitchless
LIBRARIES := libraries
else
$(error SWITCHLESS is "$(SWITCHLESS)"; set it to intel or fastsgx)
endif

ifeq ($(filter HW SIM,$(SGX_MODE)),)
$(error SGX_MODE is "$(SGX_MODE)"; set it to HW or SIM)
endif
SIM := $(if $(filter SIM,$(SGX_MODE)),_sim)
export LD_LIBRARY_PATH := $(if $(SIM),$(SGX_SDK)/sdk_libs,$(LD_LIBRARY_PATH))
TOOLS := $(SGX_SDK)/bin/x64
ifeq ($(wildcard $(TOOLS)/sgx_edger8r),)
$(error no Intel SGX SDK is in $(SGX_SDK); install it, or set SGX_SDK to its folder)
endif
CFLAGS := -O2 -Wall -Wextra -I$(OUT) -I$(SGX_SDK)/include -L$(SGX_SDK)/lib64

# Everything but the key is made on every run, so no change of a variable leaves anything stale.
.PHONY: run host image stubs libraries

run: host image
	$(OUT)/host $(OUT)/enclave.signed.so

libraries:
	SGX_SDK=$(SGX_SDK) cargo fastsgx switchless --out $(OUT)

stubs: $(OUT)/development.pem
	$(TOOLS)/sgx_edger8r --search-path $(SGX_SDK)/include --trusted-dir $(OUT) --untrusted-dir $(OUT) notes.edl

host: stubs $(LIBRARIES)
	$(CC) $(CFLAGS) host.c $(OUT)/notes_u.c -o $(OUT)/host \
	    -Wl,--whole-archive $(UNTRUSTED_SWITCHLESS) -Wl,--no-whole-archive -lsgx_urts$(SIM) -pthread -ldl

image: stubs $(LIBRARIES)
	$(CC) $(CFLAGS) -nostdinc -ffreestanding -fvisibility=hidden -fpie -I$(SGX_SDK)/include/tlibc \
	    enclave.c $(OUT)/notes_t.c -o $(OUT)/enclave.so -nostdlib \
	    -Wl,--whole-archive $(TRUSTED_SWITCHLESS) -lsgx_trts$(SIM) -Wl,--no-whole-archive \
	    -Wl,--start-group -lsgx_tstdc -lsgx_tcrypto -lsgx_tservice$(SIM) -Wl,--end-group \
	    -Wl,-z,relro,-z,now,-z,noexecstack,-Bstatic,-Bsymbolic,--no-undefined,-pie,-eenclave_entry \
	    -Wl,--export-dynamic,--defsym,__ImageBase=0,--gc-sections,--version-script=enclave.lds
	$(TOOLS)/sgx_sign sign -key $(OUT)/development.pem -config config.xml \
	    -enclave $(OUT)/enclave.so -out $(OUT)/enclave.signed.so

$(OUT)/development.pem:
	mkdir -p $(OUT)
	openssl genrsa -3 -out $@ 3072
