# Finds or installs the programs that CI needs beside the pinned toolchain.
# Sourced by .ci/run and .ci/sgx.sh.

TOOLS=${FASTSGX_CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/fastsgx-ci}
source "$(dirname "${BASH_SOURCE[0]}")/applications.sh"

# One choice of packages, and so of features, so that each third-party crate is compiled once.
# iceoryx2 is slow to build, so its contender is only type-checked.
ALL=(--locked --workspace)
OPTIMIZED=("${ALL[@]}" --config .ci/optimized.toml)
TARGET=${CARGO_TARGET_DIR:-target}

# Prints a command and the seconds so far, and runs it.
step() {
    printf '\n== [%d s] %s\n' "$SECONDS" "$*"
    "$@"
}

# background COMMAND..., on the processor time that the other steps leave. `finish_background` prints
# its output.
background() {
    local log
    log=$(mktemp)
    trap stop_background EXIT
    # Job control gives it a process group, through which its children can be ended too.
    set -m
    (renice -n 19 -p "$BASHPID" >/dev/null; step "$@"; echo "-- done at $SECONDS s") </dev/null >"$log" 2>&1 &
    set +m
    background_logs[$!]=$log
}

# Waits for each background command, and fails with the first that failed.
finish_background() {
    local job status=0
    for job in "${!background_logs[@]}"; do
        wait "$job" || status=$?
        cat "${background_logs[job]}"
        rm "${background_logs[job]}"
        unset 'background_logs[job]'
        ((status == 0)) || return "$status"
    done
}

stop_background() {
    local job
    for job in "${!background_logs[@]}"; do
        kill -- "-$job" 2>/dev/null || true
        rm -f "${background_logs[job]}"
    done
}

# from_conda FOLDER PACKAGE
from_conda() {
    micromamba create --yes --quiet --prefix "$TOOLS/$1" --channel conda-forge "$2"
}

DBUS_PROGRAMS=(dbus-daemon dbus-broker dbus-monitor dbus-run-session)

# Unpacks Debian's D-Bus packages. Installing dbus-broker would make it the machine's own bus.
dbus_from_apt() (
    mkdir -p "$TOOLS"/dbus/{bin,lists/partial} && cd "$TOOLS/dbus" || exit
    apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update || exit
    "${apt[@]}" download dbus-{daemon,broker,bin,session-bus-common} lib{dbus-1-3,apparmor1,expat1} || exit
    for package in *.deb; do
        dpkg --extract "$package" root || exit
    done
    libraries=$(find "$PWD/root" -name '*.so.*' -printf '%h\n' | sort -u | paste -sd:)
    for program in "${DBUS_PROGRAMS[@]}"; do
        command=(env "LD_LIBRARY_PATH=$libraries" "$PWD/root/usr/bin/$program")
        [[ $program == dbus-run-session ]] && command+=("--config-file=$PWD/root/usr/share/dbus-1/session.conf")
        printf '#!/usr/bin/env bash\nexec %s "$@"\n' "${command[*]@Q}" >"bin/$program"
        chmod +x "bin/$program"
    done
)

# with_session_bus COMMAND..., on a private one
with_session_bus() {
    if command -v dbus-run-session >/dev/null; then
        step dbus-run-session -- "$@"
    else
        printf '\n== skipped, because there is no dbus-run-session: %s\n' "$*"
    fi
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

    export PATH="$PATH:$TOOLS/dbus/bin"
    if ! hash "${DBUS_PROGRAMS[@]}" 2>/dev/null && ! dbus_from_apt; then
        echo "apt gave no D-Bus, so what needs it is skipped; install ${DBUS_PROGRAMS[*]}" >&2
    fi

    install_applications

    for program in make cmake; do
        export PATH="$PATH:$TOOLS/$program/bin"
        if $conda && ! command -v "$program" >/dev/null; then
            from_conda "$program" "$program"
        fi
    done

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
