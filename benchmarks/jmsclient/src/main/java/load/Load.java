package load;

import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;

/** A connection for the consumer and one for each producer. */
final class Load {
  /** How far the producers together may be ahead of the consumer. */
  private static final int MAX_AHEAD = 20_000;

  private final Options options;
  private final ActiveMQConnection consuming;
  private final List<ActiveMQConnection> producing = new ArrayList<>();

  Load(Options options) throws JMSException {
    this.options = options;
    consuming = connect(options.url());
    while (producing.size() < options.producers()) {
      producing.add(connect(options.url()));
    }
  }

  /** One run on a new queue, timed until its last message is both confirmed and consumed. */
  long messagesPerSecond(Acknowledging acknowledging) throws Exception {
    String queue = "load-" + UUID.randomUUID();
    var consumer = new Consumer(options.producers(), acknowledging, consuming, queue);
    var deadlineNanos = new CompletableFuture<Long>();
    int maxAhead = MAX_AHEAD / options.producers();
    var sentCounts = new ArrayList<FutureTask<Long>>();
    for (int number = 0; number < options.producers(); number++) {
      var producer = new Producer(number, options.sending(), producing.get(number), queue);
      var task =
          new FutureTask<>(() -> producer.sendUntil(deadlineNanos.get(), consumer, maxAhead));
      new Thread(task).start();
      sentCounts.add(task);
    }

    long startNanos = System.nanoTime();
    deadlineNanos.complete(startNanos + options.duration().toNanos());
    long total = 0;
    for (FutureTask<Long> sentCount : sentCounts) {
      total += sentCount.get();
    }
    long elapsedNanos = System.nanoTime() - startNanos;

    consumer.finish();
    return Math.round(total * 1e9 / elapsedNanos);
  }

  void close() throws JMSException {
    close(consuming);
    for (ActiveMQConnection connection : producing) {
      close(connection);
    }
  }

  private static void close(ActiveMQConnection connection) throws JMSException {
    // A broker may hang up before the client has stopped reading.
    connection.setExceptionListener(null);
    connection.close();
  }

  private static ActiveMQConnection connect(String url) throws JMSException {
    var connection = (ActiveMQConnection) new ActiveMQConnectionFactory(url).createConnection();
    connection.setExceptionListener(Main::fail);
    connection.start();
    return connection;
  }
}
