package bridge;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.TrustManagerFactory;
import org.apache.activemq.ActiveMQSslConnectionFactory;

/** Connection factories for certificates that are in no key store. */
public final class Tls {
  private static final char[] PASSWORD = {};

  private Tls() {}

  /** The client's own certificate, and its elliptic-curve key in PKCS #8, may both be null. */
  public static ActiveMQSslConnectionFactory factory(byte[] authority, byte[] own, byte[] key)
      throws GeneralSecurityException, IOException {
    var store = KeyStore.getInstance("JKS");
    store.load(null);
    store.setCertificateEntry("authority", parse(authority));
    if (own != null) {
      var privateKey = KeyFactory.getInstance("EC").generatePrivate(new PKCS8EncodedKeySpec(key));
      store.setKeyEntry("own", privateKey, PASSWORD, new Certificate[] {parse(own)});
    }

    var keys = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
    keys.init(store, PASSWORD);
    var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    trust.init(store);

    var factory = new ActiveMQSslConnectionFactory();
    factory.setKeyAndTrustManagers(keys.getKeyManagers(), trust.getTrustManagers(), null);
    return factory;
  }

  private static Certificate parse(byte[] certificate) throws GeneralSecurityException {
    var parser = CertificateFactory.getInstance("X.509");
    return parser.generateCertificate(new ByteArrayInputStream(certificate));
  }
}
