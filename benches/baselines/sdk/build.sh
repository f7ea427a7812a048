#!/usr/bin/env bash
# Builds every contender against an installed SDK. The benchmark runs it, with SGX_SDK and SGX_MODE
# set, as: build.sh FOLDER
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
out=$(cd "$1" && pwd)

missing() {
    echo "error: $*" >&2
    exit 1
}

# Shows a program's output only if it fails.
quietly() {
    "$@" >"$out/log" 2>&1 || missing "$1 failed: $(cat "$out/log")"
}

sim=
[[ $SGX_MODE == SIM ]] && sim=_sim
for part in bin/x64/sgx_{edger8r,sign} include/sgx_tswitchless.edl lib64/libsgx_{t,u}switchless.a; do
    [[ -f $SGX_SDK/$part ]] || missing "the SDK lacks $SGX_SDK/$part; install the whole SDK again"
done
for program in cc openssl; do
    command -v $program >/dev/null || missing "$program is not on the PATH; install it"
done

cd "$here/../../.."
cargo fastsgx build -p ping-pong-enclave -p maps-enclave --out "$out" >/dev/null

# Intel's enclave is optimized as `cargo fastsgx build` optimizes those.
target=x86_64-unknown-linux-gnu
cargo rustc --quiet --release -p baselines-enclave --crate-type staticlib --target $target \
    --target-dir "$out/cargo" --config=profile.release.{'panic="abort"','lto="fat"',codegen-units=1} \
    -- --cfg baseline_image

cd "$out"
"$SGX_SDK/bin/x64/sgx_edger8r" --search-path "$SGX_SDK/include" "$here/baseline.edl"

echo '{ global: enclave_entry; g_global_data*; g_peak_*; local: *; };' >exports.lds
cc -O2 -nostdinc -ffreestanding -fvisibility=hidden -fpie -I"$SGX_SDK"/include{,/tlibc} -c baseline_t.c
cc -o intel.so baseline_t.o -nostdlib -L"$SGX_SDK/lib64" \
    -Wl,--whole-archive -lsgx_tswitchless -lsgx_trts$sim -Wl,--no-whole-archive \
    -Wl,--start-group cargo/$target/release/libbaselines_enclave.a \
    -lsgx_tstdc -lsgx_tcrypto -lsgx_tservice$sim -Wl,--end-group \
    -Wl,-z,relro,-z,now,-z,noexecstack,-Bstatic,-Bsymbolic,--no-undefined,--gc-sections \
    -Wl,-pie,-eenclave_entry,--defsym,__ImageBase=0,--export-dynamic,--version-script=exports.lds

[[ -s key.pem ]] || quietly openssl genrsa -3 -out key.pem 3072
# sign NAME TCS_POLICY HEAP_MIB. One TCS is the caller's, and one the switchless worker's.
sign() {
    printf '<EnclaveConfiguration><TCSNum>2</TCSNum><TCSPolicy>%d</TCSPolicy><HeapMaxSize>%d</HeapMaxSize></EnclaveConfiguration>\n' \
        "$2" $(($3 << 20)) >"$1.xml"
    quietly "$SGX_SDK/bin/x64/sgx_sign" sign -key key.pem -enclave intel.so -config "$1.xml" -out "$1.signed.so"
}
sign intel-bound-small 0 4
sign intel-unbound-small 1 4
sign intel-bound-large 0 160
sign intel-unbound-large 1 160

# The simulator finds its own libraries through a DT_RPATH. On hardware the system has them.
rpath=()
[[ $sim ]] && rpath=(-Wl,--disable-new-dtags -Xlinker -rpath -Xlinker "$SGX_SDK/lib64")
cc -O2 -shared -fPIC -o libstubs.so -I"$SGX_SDK/include" baseline_u.c "$here/create.c" \
    -L"$SGX_SDK/lib64" -Wl,--whole-archive -lsgx_uswitchless -Wl,--no-whole-archive -lsgx_urts$sim \
    -pthread -Wl,-Bsymbolic,--wrap=usleep "${rpath[@]}"
