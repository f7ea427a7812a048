# The spare machine has the new key alone, under the new PIN.
FASTSGX_KEYD_PIN=$PIN fastsgx-keyd list --socket /run/spare >listed
diff listed - <<END
private key  P-256     label="site-2"  id=02
public key   P-256     label="site-2"  id=02
END

# Apache's workers have signed as their own user, before and after the restore.
for log in $store.old/audit.log $store/audit.log; do
    await grep "uid=$(id -u www-data) action=sign result=ok" $log
done

# Apache logs the key's URI when the server is missing.
kill $keyd; wait $keyd
apache2ctl graceful || true
await grep -F 'pkcs11:token=web' /var/log/apache2/error.log
test "$(cat /var/log/apache2/*.log | grep -cE '123456|654321')" = 0
