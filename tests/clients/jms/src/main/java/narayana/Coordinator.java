package narayana;

import static harness.Messages.END;
import static harness.Messages.sendOn;
import static harness.Messages.takeUntilEnd;
import static harness.Waiting.inBackground;
import static harness.Waiting.resultOf;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;

import harness.Broker;
import harness.Pytest;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.transaction.TransactionManager;
import java.sql.SQLException;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.postgresql.xa.PGXADataSource;

/**
 * An application with Narayana inside. It takes a JDBC URL, a folder for its log, and phases:
 *
 * <ul>
 *   <li>{@code ship} halts a transaction at each step of two-phase commit, and says so, whereupon
 *       pytest kills this process or the broker. Then it lets them all go on.
 *   <li>{@code recover} runs Narayana's recovery, and reports what has become of each order.
 * </ul>
 */
public final class Coordinator {
  private final PGXADataSource database = new PGXADataSource();
  private final TransactionManager manager;

  private Coordinator(String jdbcUrl, String logFolder) throws Exception {
    database.setUrl(jdbcUrl);
    manager = Narayana.start(logFolder);
  }

  public static void main(String[] arguments) {
    try {
      var coordinator = new Coordinator(arguments[0], arguments[1]);
      var phases = List.of(arguments).subList(2, arguments.length);
      if (phases.contains("ship")) {
        coordinator.placeOrders();
        coordinator.shipOrders();
      }
      if (phases.contains("recover")) {
        coordinator.recover();
        coordinator.report();
      }
      System.exit(0);
    } catch (Exception | AssertionError e) {
      e.printStackTrace();
      System.exit(1);
    }
  }

  private void placeOrders() throws JMSException, SQLException {
    try (var sql = database.getConnection();
        var broker = new ActiveMQConnectionFactory(Broker.url()).createConnection()) {
      sql.createStatement().execute("CREATE TABLE orders (id text PRIMARY KEY, shipped integer)");
      var session = broker.createSession(false, AUTO_ACKNOWLEDGE);
      for (var order : Order.all()) {
        order.place(sql, session);
      }
    }
  }

  private void shipOrders() throws Exception {
    var halted = new HashMap<Brake, Future<Order>>();
    for (var order : Order.all()) {
      var brake = new Brake(order.step());
      Future<Order> shipping =
          inBackground(
              () -> {
                order.ship(manager, database, brake);
                return order;
              });
      if (order.step() == Step.FINISHED) {
        resultOf(shipping);
      } else {
        resultOf(brake.reached());
        halted.put(brake, shipping);
      }
    }

    Pytest.ask("halted");

    halted.keySet().forEach(Brake::release);
    for (var shipping : halted.values()) {
      try {
        resultOf(shipping);
      } catch (ExecutionException e) {
        System.err.println("without the broker: " + e.getCause());
      }
    }
    Pytest.ask("released");
  }

  private void recover() throws Exception {
    var sql = database.getXAConnection();
    try (var broker = new ActiveMQXAConnectionFactory(Broker.url()).createXAConnection()) {
      Narayana.recover(broker.createXASession().getXAResource(), sql.getXAResource());
    } finally {
      sql.close();
    }
  }

  private void report() throws JMSException, SQLException {
    try (var sql = database.getConnection();
        var broker = new ActiveMQConnectionFactory(Broker.url()).createConnection()) {
      broker.start();
      var session = broker.createSession(false, AUTO_ACKNOWLEDGE);
      for (var order : Order.all()) {
        Pytest.ask(
            "found",
            order.id(),
            String.valueOf(depthOf(order.inbox(), session)),
            String.valueOf(order.timesShipped(sql)),
            String.valueOf(depthOf(order.outbox(), session)));
      }
    }
  }

  private static int depthOf(Queue queue, Session session) throws JMSException {
    sendOn(session, queue, END);
    try (var consumer = session.createConsumer(queue)) {
      return takeUntilEnd(consumer).size();
    }
  }
}
