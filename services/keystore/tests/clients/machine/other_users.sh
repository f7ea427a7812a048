tool="pkcs11-tool --module /usr/local/lib/libfastsgx_pkcs11.so"
as() { setpriv --reuid "$1" --regid nogroup --clear-groups "${@:2}"; }

# An admitted user cannot take over an empty store.
fails_with "only root or the server's own user" as www-data $tool --init-token --label x --so-pin 0000
fails_with "root or the server's own user" as www-data fastsgx-keyd receive </dev/null
$tool --init-token --label web --so-pin 87654321
$tool --init-pin --login --so-pin 87654321 --pin 123456
fails_with "--admit-user $(id -u nobody)" as nobody fastsgx-keyd list

# After these guesses www-data must wait for two seconds, so root's later login comes first.
for guess in 1 2 3 4; do
    fails_with CKR_PIN_INCORRECT as www-data $tool --login --pin 0000 --list-objects
done
as www-data $tool --login --pin 123456 --list-objects &
waiting=$!
$tool --login --pin 123456 --list-objects
wait $waiting
await grep "uid=$(id -u www-data) action=login result=ok" $store/audit.log
test "$(grep -o 'uid=[0-9]* action=login result=ok' $store/audit.log | head -1)" = 'uid=0 action=login result=ok'

# A program with file capabilities uses the default socket, and says why.
install "$(command -v pkcs11-tool)" /usr/local/bin/capable
setcap cap_net_bind_service=ep /usr/local/bin/capable
capable() { FASTSGX_KEYD_SOCKET=/run/spare as www-data capable --module /usr/local/lib/libfastsgx_pkcs11.so "$@"; }
capable --list-slots | grep 'token label *: web'
kill $keyd; wait $keyd
fails_with 'file capabilities, so it ignores FASTSGX_KEYD_SOCKET' capable --list-objects
