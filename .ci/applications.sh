# Finds or unpacks the programs that the services' tests and benchmarks run unmodified.
# Sourced by .ci/tools.sh. The `cc` that they also need is the one that cargo links with.

# As root the tests run PostgreSQL as nobody, who cannot enter root's home.
if ((EUID == 0)); then
    APPLICATIONS=/var/cache/fastsgx-ci/applications
else
    APPLICATIONS=$TOOLS/applications
fi

PYTHON_PACKAGES=$TOOLS/python-pkcs11-0.10.1

# has_library PATH, installed or unpacked
has_library() {
    [[ -f /usr/lib/x86_64-linux-gnu/$1 || -f $APPLICATIONS/root/usr/lib/x86_64-linux-gnu/$1 ]]
}

# Prints Debian's package for each program that is missing.
missing_applications() {
    command -v python3 >/dev/null || echo python3
    command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || echo postgresql
    command -v a2enmod >/dev/null || [[ -x /usr/sbin/a2enmod ]] || echo apache2
    command -v ab >/dev/null || echo apache2-utils
    command -v nginx >/dev/null || [[ -x /usr/sbin/nginx ]] || echo nginx
    command -v openssl >/dev/null || echo openssl
    command -v setcap >/dev/null || [[ -x /usr/sbin/setcap ]] || echo libcap2-bin
    command -v ip >/dev/null || echo iproute2
    command -v curl >/dev/null || echo curl
    command -v ssh-keygen >/dev/null || echo openssh-client
    command -v gnutls-cli >/dev/null || echo gnutls-bin
    command -v haproxy >/dev/null || [[ -x /usr/sbin/haproxy ]] || echo haproxy
    command -v chromium >/dev/null || echo chromium
    command -v testssl >/dev/null || echo testssl.sh
    command -v pkcs11-tool >/dev/null || echo opensc
    command -v sshd >/dev/null || [[ -x /usr/sbin/sshd ]] || echo openssh-server
    command -v modutil >/dev/null || echo libnss3-tools
    command -v java >/dev/null || echo default-jdk-headless
    command -v promtool >/dev/null || echo prometheus
    has_library libnss_wrapper.so || echo libnss-wrapper
    has_library ossl-modules/pkcs11.so || echo pkcs11-provider
    has_library softhsm/libsofthsm2.so || echo libsofthsm2
    has_library engines-3/pkcs11.so || echo libengine-pkcs11-openssl
}

# Prints the machine's sources of packages, and on Debian 12 its backports, which alone have
# pkcs11-provider. apt takes nothing from them that another source has.
package_sources() {
    [[ ! -f /etc/apt/sources.list ]] || cat /etc/apt/sources.list
    if grep -qsx VERSION_CODENAME=bookworm /etc/os-release &&
        ! grep -qrs '^[^#]*bookworm-backports' /etc/apt/sources.list{,.d}; then
        echo 'deb http://deb.debian.org/debian bookworm-backports main'
    fi
}

# unpack_applications PACKAGE..., with those of their dependencies that the machine lacks.
# Installing them would need root, and would start a database.
unpack_applications() (
    umask 022
    mkdir -p "$APPLICATIONS"/{archives,lists}/partial && cd "$APPLICATIONS" || exit
    package_sources >sources.list
    options=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "Dir::Etc::SourceList=$PWD/sources.list")
    apt=(apt-get -qq "${options[@]}" -o APT::Sandbox::User="$(id -un)")
    # A source that is gone, or a package that none has, must not cost the other packages.
    "${apt[@]}" update
    known=()
    for package; do
        if apt-cache "${options[@]}" show "$package" &>/dev/null; then
            known+=("$package")
        else
            echo "apt has no $package, so what needs it is skipped; install it" >&2
        fi
    done
    ((${#known[@]} > 0)) || exit 0
    "${apt[@]}" -o Debug::NoLocking=true install --download-only --no-install-recommends "${known[@]}" || exit
    # A run that is cut short leaves nothing that could pass for a whole program.
    for package in archives/*.deb; do
        dpkg --extract "$package" partly || exit
    done
    # A JDK's links to its configuration are absolute.
    find partly -path '*/jvm/*' -lname '/etc/*' -printf '%l\0%p\0' |
        xargs -0rn2 sh -c 'ln -sfnr "partly$0" "$1"'
    rm -rf root && mv partly root
)

use_unpacked_applications() {
    local folder
    for folder in "$APPLICATIONS"/root/usr/{bin,sbin,lib/postgresql/*/bin,lib/jvm/default-java/bin}; do
        [[ ! -d $folder || :$PATH: == *:$folder:* ]] || PATH+=:$folder
    done
    # These hold only libraries that the machine lacks, or has in an older version.
    for folder in "$APPLICATIONS"/root/{,usr/}lib/*-linux-gnu{,/pulseaudio}; do
        [[ ! -d $folder || :${LD_LIBRARY_PATH-}: == *:$folder:* ]] ||
            export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
    done
    [[ :${PYTHONPATH-}: == *:$PYTHON_PACKAGES:* ]] || export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$PYTHON_PACKAGES
}

install_python_packages() {
    [[ -d $PYTHON_PACKAGES ]] ||
        python3 -m pip install --quiet --target "$PYTHON_PACKAGES" python-pkcs11==0.10.1 asn1crypto==1.5.1 ||
        echo "pip could not give python-pkcs11, so what needs it is skipped" >&2
}

install_applications() {
    local missing
    use_unpacked_applications
    install_python_packages
    mapfile -t missing < <(missing_applications)
    ((${#missing[@]} > 0)) || return 0
    if unpack_applications "${missing[@]}"; then
        use_unpacked_applications
    else
        echo "apt could not give ${missing[*]}, so what needs them is skipped; install them" >&2
    fi
}
