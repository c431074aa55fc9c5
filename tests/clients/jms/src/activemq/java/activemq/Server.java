package activemq;

import java.io.File;
import java.util.List;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.broker.region.policy.VMPendingQueueMessageStoragePolicy;
import org.apache.activemq.security.AuthenticationUser;
import org.apache.activemq.security.SimpleAuthenticationPlugin;

/** ActiveMQ Classic with KahaDB and its scheduler. Takes a data directory and a loopback port. */
public final class Server {
  private Server() {}

  public static void main(String[] arguments) throws Exception {
    var broker = new BrokerService();
    broker.setDataDirectoryFile(new File(arguments[0]));
    broker.addConnector("tcp://127.0.0.1:" + arguments[1]);
    broker.setUseJmx(false);
    broker.setSchedulerSupport(true);
    broker.setPlugins(new BrokerPlugin[] {logins()});
    broker.setDestinationPolicy(policies());
    broker.start();
    System.out.println("ready");
    broker.waitUntilStopped();
  }

  /** Those of a Waybill on loopback. */
  private static BrokerPlugin logins() {
    var logins =
        new SimpleAuthenticationPlugin(List.of(new AuthenticationUser("guest", "guest", "users")));
    logins.setAnonymousAccessAllowed(true);
    return logins;
  }

  /** The counterparts of the policies that tests/jms gives Waybill. */
  private static PolicyMap policies() {
    var prioritized = new PolicyEntry();
    prioritized.setQueue("prioritized.>");
    prioritized.setPrioritizedMessages(true);

    var small = new PolicyEntry();
    small.setQueue("small.>");
    small.setMemoryLimit(64 * 1024);
    small.setPendingQueuePolicy(new VMPendingQueueMessageStoragePolicy());

    var policies = new PolicyMap();
    policies.setPolicyEntries(List.of(prioritized, small));
    return policies;
  }
}
