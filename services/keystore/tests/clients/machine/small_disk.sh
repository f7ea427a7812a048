kill $keyd; wait $keyd
mount -t tmpfs -o size=1m tmpfs $store
start_keyd 2>server.log
tool="pkcs11-tool --module /usr/local/lib/libfastsgx_pkcs11.so"
$tool --init-token --label web --so-pin 87654321
$tool --init-pin --login --so-pin 87654321 --pin 123456
user="$tool --login --pin 123456"

# With this label, each of its signatures takes over a kilobyte of the log.
$user --keypairgen --key-type EC:prime256v1 --id 01 --label "$(printf '\001%.0s' {1..256})" >/dev/null
sign_often() {
    python3 -B - <<END
import pkcs11
with pkcs11.lib("/usr/local/lib/libfastsgx_pkcs11.so").get_token().open(user_pin="123456") as session:
    key = session.get_key(pkcs11.ObjectClass.PRIVATE_KEY)
    for _ in range(1500):
        key.sign(bytes(32), mechanism=pkcs11.Mechanism.ECDSA)
END
}

# The log rotates within its share of the disk.
sign_often
await test -f $store/audit.log.4
test "$(grep -c 'cannot write the audit log' server.log)" = 0

# If other files leave it no room, it leaves the rest to the store.
kill $keyd; wait $keyd
rm $store/audit.log*
start_keyd 2>server.log
head -c 750K /dev/zero >$store/other
sign_often
await grep -m1 'cannot write the audit log.*action=sign' server.log
$user --delete-object --type privkey --id 01
$user --change-pin --new-pin 654321
