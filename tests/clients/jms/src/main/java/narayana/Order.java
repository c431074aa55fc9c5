package narayana;

import static harness.Messages.nextText;
import static harness.Messages.sendOn;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import harness.Broker;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.transaction.TransactionManager;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;
import javax.sql.XADataSource;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;

/** One transaction, which takes a message, updates a row and sends a message. */
record Order(Step step, boolean brokerFirst) {
  static List<Order> all() {
    return Stream.of(Step.values())
        .flatMap(step -> Stream.of(new Order(step, true), new Order(step, false)))
        .toList();
  }

  /** The key of its row, and the beginning of its queues' names. */
  String id() {
    return step + (brokerFirst ? "-broker" : "-database");
  }

  Queue inbox() {
    return new ActiveMQQueue(id() + ".in");
  }

  Queue outbox() {
    return new ActiveMQQueue(id() + ".out");
  }

  void place(Connection database, Session session) throws JMSException, SQLException {
    try (var insert = database.prepareStatement("INSERT INTO orders VALUES (?, 0)")) {
      insert.setString(1, id());
      insert.execute();
    }
    sendOn(session, inbox(), id());
  }

  void ship(TransactionManager manager, XADataSource source, Brake brake) throws Exception {
    var database = source.getXAConnection();
    try (var broker = new ActiveMQXAConnectionFactory(Broker.url()).createXAConnection();
        var update =
            database
                .getConnection()
                .prepareStatement("UPDATE orders SET shipped = shipped + 1 WHERE id = ?")) {
      broker.start();
      var session = broker.createXASession();
      var resources = new ArrayList<>(List.of(session.getXAResource(), database.getXAResource()));
      if (!brokerFirst) {
        Collections.reverse(resources);
      }

      // Narayana prepares and commits its resources in the order of their enlistment.
      manager.begin();
      for (var resource : resources) {
        assertTrue(manager.getTransaction().enlistResource(brake.on(resource)));
      }
      String id = nextText(session.createConsumer(inbox()));
      update.setString(1, id);
      assertEquals(1, update.executeUpdate());
      sendOn(session, outbox(), id);
      manager.commit();
    } finally {
      database.close();
    }
  }

  int timesShipped(Connection database) throws SQLException {
    try (var select = database.prepareStatement("SELECT shipped FROM orders WHERE id = ?")) {
      select.setString(1, id());
      var row = select.executeQuery();
      row.next();
      return row.getInt(1);
    }
  }
}
