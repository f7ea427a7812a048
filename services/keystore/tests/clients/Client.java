import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.Provider;
import java.security.PublicKey;
import java.security.Security;
import java.security.Signature;
import java.security.cert.CertificateFactory;
import java.security.spec.MGF1ParameterSpec;
import java.security.spec.PSSParameterSpec;
import java.security.spec.X509EncodedKeySpec;
import javax.crypto.Cipher;
import javax.crypto.KeyAgreement;

/**
 * Uses a token's keys through SunPKCS11, and leaves its results in files for OpenSSL to check. Its
 * argument is the PIN. Every public key comes from a file, so the provider makes an object of it.
 */
public class Client {
    private static final String RSA = "rsa-2048";

    private final Provider provider = Security.getProvider("SunPKCS11").configure("java.conf");
    private final KeyStore store = KeyStore.getInstance("PKCS11", provider);
    private final byte[] message = read("message");

    private Client(String pin) throws Exception {
        Security.addProvider(provider);
        store.load(null, pin.toCharArray());
    }

    public static void main(String[] arguments) throws Exception {
        var client = new Client(arguments[0]);
        client.signAndVerify(RSA, "SHA256withRSA");
        client.signAndVerify("p-256", "SHA256withECDSA");
        client.signAndVerify("p-384", "SHA384withECDSA");
        client.signWithPss();
        client.encryptAndDecrypt();
        client.derive("p-256");
        client.derive("p-384");
    }

    private void signAndVerify(String label, String algorithm) throws Exception {
        var signature = Signature.getInstance(algorithm, provider);
        signature.initSign(privateKey(label));
        signature.update(message);
        write(label + ".signature", signature.sign());

        signature.initVerify(publicKey(label));
        for (int skipped = 0; skipped < 2; skipped++) {
            signature.update(message, skipped, message.length - skipped);
            if (signature.verify(read(label + ".theirs")) != (skipped == 0)) {
                throw new AssertionError(label + " is wrong with " + skipped + " bytes skipped");
            }
        }
    }

    private void signWithPss() throws Exception {
        var signature = Signature.getInstance("RSASSA-PSS", provider);
        signature.setParameter(
                new PSSParameterSpec("SHA-256", "MGF1", MGF1ParameterSpec.SHA256, 32, 1));
        signature.initSign(privateKey(RSA));
        signature.update(message);
        write("pss.signature", signature.sign());
    }

    /** SunPKCS11 has no OAEP. */
    private void encryptAndDecrypt() throws Exception {
        var cipher = Cipher.getInstance("RSA/ECB/PKCS1Padding", provider);
        cipher.init(Cipher.ENCRYPT_MODE, publicKey(RSA));
        write("pkcs1.encrypted", cipher.doFinal(message));
        cipher.init(Cipher.DECRYPT_MODE, privateKey(RSA));
        write("pkcs1.plain", cipher.doFinal(read("pkcs1.secret")));
    }

    private void derive(String label) throws Exception {
        var peer = new X509EncodedKeySpec(read(label + ".peer.der"));
        var agreement = KeyAgreement.getInstance("ECDH", provider);
        agreement.init(privateKey(label));
        agreement.doPhase(KeyFactory.getInstance("EC").generatePublic(peer), true);
        write(label + ".shared", agreement.generateSecret());
    }

    private PrivateKey privateKey(String label) throws Exception {
        return (PrivateKey) store.getKey(label, null);
    }

    private static PublicKey publicKey(String label) throws Exception {
        try (var file = Files.newInputStream(Path.of(label + ".crt"))) {
            return CertificateFactory.getInstance("X.509").generateCertificate(file).getPublicKey();
        }
    }

    private static byte[] read(String name) throws Exception {
        return Files.readAllBytes(Path.of(name));
    }

    private static void write(String name, byte[] bytes) throws Exception {
        Files.write(Path.of(name), bytes);
    }
}
