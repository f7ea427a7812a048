#!/usr/bin/env bash
# Builds an application twice for the simulator of the SDK in SGX_SDK: with Intel's switchless
# libraries in OUT/intel, and with FastSGX's in OUT/fastsgx. Only the two libraries differ.
#
#     build.sh APPLICATION OUT [HOST_LINK_FLAG]...
#
# APPLICATION holds calls.edl, config.xml, enclave.c and the host's host*.c.
set -euo pipefail
application=$(cd "$1" && pwd)
mkdir -p "$2"/{intel,fastsgx}
out=$(cd "$2" && pwd)
shift 2

(cd "$(dirname "$0")" && cargo fastsgx switchless --locked --out "$out/fastsgx" >/dev/null)

cd "$out"
"$SGX_SDK/bin/x64/sgx_edger8r" --search-path "$SGX_SDK/include" "$application/calls.edl"
compile=(cc -O2 -Wall -Wextra -I. -I"$SGX_SDK/include" -c)
"${compile[@]}" -nostdinc -ffreestanding -fvisibility=hidden -fpie -I"$SGX_SDK/include/tlibc" \
    calls_t.c "$application/enclave.c"
rm -f host*.o
"${compile[@]}" -D_GNU_SOURCE calls_u.c "$application"/host*.c
echo '{ global: enclave_entry; g_global_data*; g_peak_*; local: *; };' >exports.lds
[[ -s key.pem ]] || openssl genrsa -3 -out key.pem 3072 2>/dev/null

for pair in intel:sgx fastsgx:fastsgx; do
    folder=${pair%:*} prefix=${pair#*:}
    cc -o "$folder/enclave.so" calls_t.o enclave.o -nostdlib -L"$SGX_SDK/lib64" -Lfastsgx \
        -Wl,--whole-archive -l"$prefix"_tswitchless -lsgx_trts_sim -Wl,--no-whole-archive \
        -Wl,--start-group -lsgx_tstdc -lsgx_tcrypto -lsgx_tservice_sim -Wl,--end-group \
        -Wl,-pie,-eenclave_entry,-Bstatic,-Bsymbolic,--defsym,__ImageBase=0,--no-undefined \
        -Wl,--export-dynamic,--version-script=exports.lds,--gc-sections,-z,relro,-z,now,-z,noexecstack
    if ! "$SGX_SDK/bin/x64/sgx_sign" sign -key key.pem -config "$application/config.xml" \
        -enclave "$folder/enclave.so" -out "$folder/enclave.signed.so" >log 2>&1; then
        cat log >&2
        exit 1
    fi
    # The simulator finds its own libraries through a DT_RPATH.
    cc -o "$folder/host" calls_u.o host*.o -L"$SGX_SDK/lib64" -Lfastsgx \
        -Wl,--whole-archive -l"$prefix"_uswitchless -Wl,--no-whole-archive -lsgx_urts_sim -pthread -ldl \
        -Wl,--disable-new-dtags -Xlinker -rpath -Xlinker "$SGX_SDK/lib64" "$@"
done
