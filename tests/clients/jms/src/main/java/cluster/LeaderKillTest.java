package cluster;

import static harness.Messages.END;
import static harness.Messages.numbers;
import static harness.Messages.takeUntilEnd;
import static harness.Messages.textOf;
import static harness.Options.REDELIVER_AT_ONCE;
import static harness.Options.REDELIVER_FOR_EVER;
import static harness.Waiting.inBackground;
import static harness.Waiting.resultOf;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertIterableEquals;

import harness.Client;
import harness.JmsCase;
import harness.Waiting;
import jakarta.jms.Connection;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.parallel.Isolated;

/** A producer feeds one queue, and a transacted worker moves each message to another. */
@Isolated
class LeaderKillTest extends JmsCase {
  private static final int KILLS = Integer.getInteger("leader.kills");
  private static final int MOVES_BETWEEN_KILLS = 50;
  private static final int MOVES_PER_TRANSACTION = 3;

  private final Queue out = queue("out");
  private final AtomicInteger moved = new AtomicInteger();
  private volatile boolean killing = true;

  @Override
  protected String bystanderUrl() {
    return Nodes.url();
  }

  @Test
  @Timeout(1800)
  void nothingIsLostOrDoubled() throws Exception {
    var producer = sessionOn(connectTo(Nodes.url()), AUTO_ACKNOWLEDGE);
    var worker = connectTo(Nodes.url(REDELIVER_AT_ONCE, REDELIVER_FOR_EVER));
    var producing = inBackground(() -> produce(producer));
    var working = inBackground(() -> work(worker));

    for (int kill = 0; kill < KILLS; kill++) {
      awaitProgress(producing, working);
      Nodes.killLeader();
    }
    awaitProgress(producing, working);
    killing = false;
    int sent = resultOf(producing);

    var reader = sessionOn(connectTo(Nodes.url()), AUTO_ACKNOWLEDGE).createConsumer(out);
    assertIterableEquals(numbers(sent), takeUntilEnd(reader));
    worker.close();
    assertEquals(List.of(), drain(queue));
    assertEquals(List.of(), rest(reader, out));
  }

  /** Each send waits for its answer, and the transport repeats it if none comes. */
  private int produce(Session session) throws JMSException {
    var producer = session.createProducer(queue);
    int sent = 0;
    while (killing) {
      producer.send(CLIENT.repeatable(session.createTextMessage(String.valueOf(sent++))));
    }
    producer.send(session.createTextMessage(END));
    return sent;
  }

  /** Goes on until its connection is closed. */
  private Void work(Connection connection) throws JMSException {
    while (true) {
      var session = sessionOn(connection, SESSION_TRANSACTED);
      var consumer = session.createConsumer(queue);
      var producer = session.createProducer(out);
      // After a commit in doubt, Qpid JMS delivers prefetched messages that it has released, and
      // holds others unsettled. Only a new session is sound.
      boolean isSound = true;
      while (isSound) {
        var first = consumer.receive();
        if (first == null) {
          return null;
        }
        isSound = move(first, session, consumer, producer) || Client.IS_OPENWIRE;
      }
      closeAmidFailover(session);
    }
  }

  private static void closeAmidFailover(Session session) {
    try {
      session.close();
    } catch (JMSException goneWithItsConnection) {
      // Qpid JMS does not restore a session that is closing, and then tries to roll it back and to
      // end it on the new connection. If the broker still held its messages, they would be missed.
    }
  }

  /** Returns whether the transaction is known to have committed. */
  private boolean move(
      Message first, Session session, MessageConsumer consumer, MessageProducer producer)
      throws JMSException {
    try {
      int count = 0;
      for (var message = first; message != null; ) {
        producer.send(session.createTextMessage(textOf(message)));
        message = ++count < MOVES_PER_TRANSACTION ? consumer.receiveNoWait() : null;
      }
      session.commit();
      moved.addAndGet(count);
      return true;
    } catch (TransactionRolledBackException inDoubt) {
      // Either it has committed after all, or its messages will come again.
      return false;
    } catch (IllegalStateException markedForRollback) {
      // ActiveMQ's client refuses a send if it has failed over since the transaction's receive.
      session.rollback();
      return false;
    }
  }

  private void awaitProgress(Future<?>... clients) throws Exception {
    int goal = moved.get() + MOVES_BETWEEN_KILLS;
    Waiting.until(
        "the worker gets on",
        () -> {
          for (var client : clients) {
            assertFalse(client.isDone(), () -> "a client has ended: " + client);
          }
          return moved.get() >= goal;
        });
  }
}
