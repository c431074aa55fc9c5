package peer;

import java.io.File;
import org.apache.activemq.broker.BrokerService;

/** ActiveMQ Classic on its defaults, which include KahaDB. Takes a data directory and URLs. */
public final class ActiveMq {
  private ActiveMq() {}

  public static void main(String[] arguments) throws Exception {
    var broker = new BrokerService();
    broker.setDataDirectoryFile(new File(arguments[0]));
    for (int url = 1; url < arguments.length; url++) {
      broker.addConnector(arguments[url]);
    }
    broker.setUseJmx(false);
    broker.start();
    broker.waitUntilStopped();
  }
}
