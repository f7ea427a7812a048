# Finds or unpacks the programs that the services' tests and benchmarks run unmodified.
# Sourced by .ci/tools.sh. The `cc` that they also need is the one that cargo links with.

# As root the tests run PostgreSQL as nobody, who cannot enter root's home.
if ((EUID == 0)); then
    APPLICATIONS=/var/cache/fastsgx-ci/applications
else
    APPLICATIONS=$TOOLS/applications
fi

# has_library PATH, installed or unpacked
has_library() {
    [[ -f /usr/lib/x86_64-linux-gnu/$1 || -f $APPLICATIONS/root/usr/lib/x86_64-linux-gnu/$1 ]]
}

# Prints Debian's package for each program that is missing.
missing_applications() {
    command -v python3 >/dev/null || echo python3
    command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || echo postgresql
    command -v apache2 >/dev/null || [[ -x /usr/sbin/apache2 ]] || echo apache2-bin
    command -v ab >/dev/null || echo apache2-utils
    command -v nginx >/dev/null || [[ -x /usr/sbin/nginx ]] || echo nginx
    command -v openssl >/dev/null || echo openssl
    command -v curl >/dev/null || echo curl
    command -v ssh-keygen >/dev/null || echo openssh-client
    command -v gnutls-cli >/dev/null || echo gnutls-bin
    command -v haproxy >/dev/null || [[ -x /usr/sbin/haproxy ]] || echo haproxy
    command -v chromium >/dev/null || echo chromium
    command -v testssl >/dev/null || echo testssl.sh
    command -v pkcs11-tool >/dev/null || echo opensc
    has_library softhsm/libsofthsm2.so || echo libsofthsm2
    has_library engines-3/pkcs11.so || echo libengine-pkcs11-openssl
}

# unpack_applications PACKAGE..., with those of their dependencies that the machine lacks.
# Installing them would need root, and would start a database.
unpack_applications() (
    umask 022
    mkdir -p "$APPLICATIONS"/{archives,lists}/partial && cd "$APPLICATIONS" || exit
    apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update || exit
    "${apt[@]}" -o Debug::NoLocking=true install --download-only --no-install-recommends "$@" || exit
    # A run that is cut short leaves nothing that could pass for a whole program.
    for package in archives/*.deb; do
        dpkg --extract "$package" partly || exit
    done
    rm -rf root && mv partly root
)

use_unpacked_applications() {
    local folder
    for folder in "$APPLICATIONS"/root/usr/{bin,sbin,lib/postgresql/*/bin}; do
        [[ ! -d $folder || :$PATH: == *:$folder:* ]] || PATH+=:$folder
    done
    # These hold only libraries that the machine lacks, or has in an older version.
    for folder in "$APPLICATIONS"/root/{,usr/}lib/*-linux-gnu{,/pulseaudio}; do
        [[ ! -d $folder || :${LD_LIBRARY_PATH-}: == *:$folder:* ]] ||
            export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
    done
}

install_applications() {
    local missing
    use_unpacked_applications
    mapfile -t missing < <(missing_applications)
    ((${#missing[@]} > 0)) || return 0
    if unpack_applications "${missing[@]}"; then
        use_unpacked_applications
    else
        echo "apt could not give ${missing[*]}, so what needs them is skipped; install them" >&2
    fi
}
