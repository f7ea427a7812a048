# Makes the private machine. PACKAGES is where Debian's packages are installed or unpacked.
mkdir layers
mount -t tmpfs tmpfs layers
for folder in etc usr var; do
    lower=/$folder
    [[ $PACKAGES == / || $folder == var ]] || lower+=:$PACKAGES/$folder
    mkdir layers/$folder layers/$folder.work
    mount -t overlay overlay -o "lowerdir=$lower,upperdir=layers/$folder,workdir=layers/$folder.work" /$folder
done
mount -t tmpfs tmpfs /run
mkdir /run/lock
rm -rf /var/lib/fastsgx-keys*
PATH=/usr/local/bin:/usr/sbin:$PATH
ip link set lo up

# The packages are there already, so this does only what their installation would add.
apt-get() {
    mkdir -p /var/log/apache2 /var/www/html /var/lib/apache2 /var/backups
    echo page >/var/www/html/index.html
    a2enmod -q mpm_event authz_core dir
    a2ensite -q 000-default
}

# The programs are built already.
cargo() { :; }

# The spare machine is a second server.
printf '#!/bin/sh\nshift\nFASTSGX_KEYD_SOCKET=/run/spare exec "$@"\n' >/usr/local/bin/ssh
chmod +x /usr/local/bin/ssh
target/release/fastsgx-keyd --socket /run/spare --store /var/lib/spare --native &

# await COMMAND...
await() { until "$@"; do sleep 0.05; done; }

# fails_with TEXT COMMAND...
fails_with() {
    local said
    said=$("${@:2}" 2>&1) && return 1
    grep -F -- "$1" <<<"$said"
}

await test -S /run/spare
