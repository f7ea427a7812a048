# Finds or installs the programs that CI needs beside the pinned toolchain.
# Sourced by .ci/run and .ci/sgx.sh.

TOOLS=${FASTSGX_CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/fastsgx-ci}

# Prints a command, and runs it.
step() {
    printf '\n== %s\n' "$*"
    "$@"
}

# from_conda FOLDER PACKAGE
from_conda() {
    micromamba create --yes --quiet --prefix "$TOOLS/$1" --channel conda-forge "$2"
}

install_tools() {
    local conda=false
    command -v micromamba >/dev/null && conda=true

    export PATH="$PATH:$TOOLS/nextest/bin"
    if ! command -v cargo-nextest >/dev/null; then
        if $conda; then
            from_conda nextest cargo-nextest
        else
            cargo install --locked --root "$TOOLS/nextest" cargo-nextest
        fi
    fi

    # The folder with the cargo and rustc of Rust 1.75, the oldest that an enclave may use.
    export OLDEST_RUST="$TOOLS/rust-1.75/bin"
    if [[ ! -x $OLDEST_RUST/rustc ]]; then
        if $conda; then
            from_conda rust-1.75 rust=1.75
        else
            rustup toolchain install 1.75.0 --profile minimal
            OLDEST_RUST=$(dirname "$(rustup which --toolchain 1.75.0 rustc)")
        fi
    fi
}
