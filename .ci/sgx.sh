#!/usr/bin/env bash
# Everything about signed enclaves. With Intel's SDK it runs them in simulation; without, it names
# what it skips. Nothing here runs on SGX hardware.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/tools.sh
install_tools

# ignored_tests (run | list) FILTER
ignored_tests() {
    cargo nextest "$1" "${OPTIMIZED[@]}" --tests --run-ignored only -E "$2"
}

# skip_tests FILTER REASON
skip_tests() {
    printf '\n== skipped, because %s:\n' "$2"
    ignored_tests list "$1"
}

# The first of the folders that holds an SDK, as the runtime judges that.
first_sdk() {
    for folder; do
        if [[ -f $folder/lib64/libsgx_urts_sim.so ]]; then
            echo "$folder"
            return
        fi
    done
}

usual_sdk=$(first_sdk /opt/intel/sgxsdk /opt/sgxsdk /usr/local/sgxsdk "$HOME/sgxsdk")
export SGX_SDK=${SGX_SDK:-$usual_sdk}
if [[ $SGX_SDK && ! $(first_sdk "$SGX_SDK") ]]; then
    echo "SGX_SDK is $SGX_SDK, which holds no Intel SGX SDK; correct it or unset it" >&2
    exit 1
fi

# with_sdk COMMAND...
with_sdk() {
    if [[ $SGX_SDK ]]; then
        step "$@"
    else
        printf '\n== skipped, because there is no Intel SGX SDK: %s\n' "$*"
    fi
}

# The tests come with the tool. `cargo fastsgx` would compile it again, for its own set of features.
step cargo build "${OPTIMIZED[@]}" --tests --example secrets
tool=$TARGET/debug/cargo-fastsgx
fastsgx() {
    "$tool" fastsgx "$@"
}

libraries=$TARGET/enclave-libraries
rm -rf "$libraries"
step fastsgx build --locked --lib --out "$libraries"
step fastsgx build --locked --lib --out "$libraries" -p c-enclave-worker
step fastsgx build --locked --lib --out "$libraries" --manifest-path tests/crates/Cargo.toml
step fastsgx check "$libraries"/*.a
# The key store must take its keys from the processor in this kind of build too.
step bash -c 'nm "$0" | grep "U sgx_get_key"' "$libraries/libfastsgx_keystore_enclave.a"
# The tool's tests have compiled these in that folder.
CARGO_TARGET_DIR="$(realpath "$TARGET")/tmp/the switchless libraries, shared" \
    step fastsgx switchless --locked --config-bits 64 --out "$libraries/switchless"
step fastsgx check "$libraries/switchless/libfastsgx_tswitchless.a"

# c_example SGX_MODE, with the libraries that the tool's tests have compiled
c_example() {
    CARGO_TARGET_DIR="$(realpath "$TARGET")/tmp/the switchless libraries, shared" \
        make -C examples/c_api run SGX_MODE="$1" FASTSGX_TOOL="'$(realpath "$tool")'"
}
step c_example NATIVE
with_sdk c_example SIM

# The D-Bus tests ignore themselves where a program of theirs is missing.
no_dbus='none()'
for need in dbus-daemon=::dbus-daemon dbus-broker=::dbus-broker dbus-monitor=capture::; do
    if ! command -v "${need%=*}" >/dev/null; then
        filter="package(fastsgx-dbus) & test(${need#*=})"
        skip_tests "$filter" "there is no ${need%=*}"
        no_dbus+=" | ($filter)"
    fi
done

# So do those of the semaphores, which may also lack root, of the key store's clients, of
# fastsgx-tlsd and of the daemons' package. Their `signed` ones lack only the SDK.
no_program='(binary_id(=fastsgx-semaphore::posix) | binary_id(=fastsgx-keystore::clients) | binary_id(=fastsgx-tlsd::daemon) | binary_id(=fastsgx-daemon::daemons)) & not test(/::signed$/)'
skip_tests "$no_program" "they need root or a program that is missing (there may be none)"

# The names of these tests begin with a build program that they need.
c_tools='package(cargo-fastsgx) & test(/::(make|cmake|cpp)_/)'
if hash make cmake c++ 2>/dev/null; then
    step ignored_tests run "$c_tools"
else
    skip_tests "$c_tools" "make, cmake or c++ is missing"
fi

# Two tests need a machine that lacks something. Every other ignored test needs the SDK.
no_sdk='test(=machine::no_sdk)'
no_device='test(=machine::no_device)'
needs_sdk="not ($no_sdk | $no_device | $no_dbus | ($no_program) | ($c_tools))"

if [[ $usual_sdk ]]; then
    skip_tests "$no_sdk" "an SDK is in $usual_sdk"
else
    step ignored_tests run "$no_sdk"
fi
if compgen -G '/dev/*sgx*' >/dev/null; then
    skip_tests "$no_device" "this machine has an SGX device"
else
    step ignored_tests run "$no_device"
fi

# Compiling the images first keeps that out of the first test's time limit.
with_sdk cargo fastsgx build --locked --sim
if [[ $SGX_SDK ]]; then
    step ignored_tests run "$needs_sdk"
else
    skip_tests "$needs_sdk" "there is no Intel SGX SDK (set SGX_SDK to run them)"
fi

with_sdk cargo fastsgx run --locked --sim -p ping-pong-enclave --example ping_pong
with_sdk cargo fastsgx run --locked --sim -p maps-enclave --example maps -- --quick
with_sdk cargo fastsgx run --locked --sim -p key-value-enclave --example key_value
with_sdk cargo fastsgx run --locked --sim -p vault-enclave --example channel
with_sdk cargo fastsgx run --locked --sim -p notes-enclave --example notes
with_sdk cargo fastsgx run --locked --sim -p secrets-enclave --example secrets
with_sdk cargo fastsgx run --locked --sim --manifest-path tests/crates/Cargo.toml
with_sdk cargo fastsgx run --locked --sim -p fastsgx-semaphore-enclave -p file-vault-enclave --example vault
if [[ $SGX_SDK ]]; then
    # `cargo fastsgx run` would compile zbus once more, for its package's own set of features.
    step cargo build "${ALL[@]}" --example dbus_channel
    SGX_MODE=SIM FASTSGX_IMAGES=$TARGET/release with_session_bus "$TARGET/debug/examples/dbus_channel" --message simulated
fi
with_sdk make -C examples/c_enclave SGX_MODE=SIM
with_sdk cargo run --locked --release -p baselines -- --sim --quick
with_sdk make -C examples/porting/edl SGX_MODE=SIM SWITCHLESS=intel
with_sdk make -C examples/porting/edl SGX_MODE=SIM SWITCHLESS=fastsgx
with_sdk cargo run --locked --release -p switchless-bench -- --quick
