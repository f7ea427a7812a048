#!/usr/bin/env bash
# Uses the crates as a project outside the checkout does: from git, from their packages, and on
# Rust 1.75. It sees the last commit, so commit before running it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# One for all projects, so that they share the third-party crates.
export CARGO_TARGET_DIR=$scratch/target
cp "$checkout/rust-toolchain.toml" "$scratch"
version=$(cargo pkgid --manifest-path "$checkout/Cargo.toml" fastsgx-common | sed 's/.*[#@]//')

# project NAME, with the rest of its manifest on standard input
project() {
    mkdir -p "$scratch/$1/src"
    cd "$scratch/$1"
    printf '[package]\nname = "%s"\nversion = "0.0.0"\nedition = "2021"\n[dependencies]\n' "${1##*/}" >Cargo.toml
    cat >>Cargo.toml
}

sample=$checkout/examples/ping_pong

# run_sample NAME SOURCE, with the rest of the host's manifest on standard input
run_sample() {
    project "$1/ping-pong-enclave" <<<"fastsgx-trusted = $2"
    cp "$sample/enclave/src/lib.rs" src/lib.rs
    project "$1" <<EOF
fastsgx-untrusted = $2
ping-pong-enclave = { path = "ping-pong-enclave" }
$(cat)
EOF
    cp "$sample/main.rs" src/main.rs
    cargo run --quiet --release
}

# shows PAGE FOLDER: the page's Rust code is the enclave and the host in that folder
shows() {
    echo "-- $1 shows ${2#"$checkout"/}"
    diff <(sed -n '/^```rust$/,/^```$/{/^```/!p}' "$checkout/$1") <(tail -q -n +3 "$2/enclave/src/lib.rs" "$2/main.rs")
}
shows README.md "$sample"
shows docs/porting.md "$checkout/examples/porting/typed"

echo "-- from a git URL"
run_sample from-git "{ git = 'file://$checkout', rev = '$(git -C "$checkout" rev-parse HEAD)' }" </dev/null

echo "-- from cargo package"
cd "$checkout"
cargo package --quiet --no-verify --target-dir "$scratch/packaged" -p fastsgx-common -p fastsgx-macros -p fastsgx-trusted -p fastsgx-untrusted
for crate in "$scratch"/packaged/package/*.crate; do
    tar -xf "$crate" -C "$scratch"
done
run_sample from-package "'$version'" <<EOF
[patch.crates-io]
fastsgx-common = { path = "../fastsgx-common-$version" }
fastsgx-macros = { path = "../fastsgx-macros-$version" }
fastsgx-trusted = { path = "../fastsgx-trusted-$version" }
fastsgx-untrusted = { path = "../fastsgx-untrusted-$version" }
EOF

echo "-- the enclave's crates on $("$OLDEST_RUST/rustc" --version)"
project oldest <<EOF
fastsgx-trusted = { path = "$checkout/fastsgx-trusted", features = ["log"] }
test-enclave = { path = "$checkout/tests/enclave" }
channel-enclave = { path = "$checkout/tests/channel_enclave" }
seal-enclave = { path = "$checkout/tests/seal_enclave" }
notes-enclave = { path = "$checkout/examples/porting/typed/enclave" }
maps-enclave = { path = "$checkout/examples/maps/enclave" }
ping-pong-enclave = { path = "$sample/enclave" }
file-vault-enclave = { path = "$checkout/services/semaphore/examples/vault/enclave" }
fastsgx-semaphore-enclave = { path = "$checkout/services/semaphore/enclave" }
dbus-channel-enclave = { path = "$checkout/services/dbus/examples/dbus_channel/enclave" }
EOF
echo '#![no_std]' >src/lib.rs
PATH="$OLDEST_RUST:$PATH" cargo build --quiet
PATH="$OLDEST_RUST:$PATH" cargo build --quiet -p ping-pong-enclave

echo "-- the host's crate on the same Rust, which a Teaclave host needs"
project oldest-host <<<"fastsgx-untrusted = { path = '$checkout/fastsgx-untrusted', features = ['service'] }"
echo 'pub use fastsgx_untrusted::*;' >src/lib.rs
PATH="$OLDEST_RUST:$PATH" cargo build --quiet
