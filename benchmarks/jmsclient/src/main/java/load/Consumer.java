package load;

import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/** Ends the program if a message is lost, doubled, damaged or out of its producer's order. */
final class Consumer {
  /** With 500, ActiveMQ stops dispatching once the producer waits for the consumer. */
  private static final int MESSAGES_PER_ACKNOWLEDGEMENT = 100;

  private static final Duration PATIENCE = Duration.ofSeconds(60);
  private static final Duration PAUSE = Duration.ofMillis(1);

  private final boolean isBatching;
  private final Session session;
  private final AtomicLongArray receivedCounts;
  private final byte[] buffer = new byte[Body.SIZE_BYTES];
  private long total;
  private volatile Message latest;

  Consumer(int producers, Acknowledging acknowledging, Connection connection, String queue)
      throws JMSException {
    isBatching = acknowledging == Acknowledging.BATCHED;
    receivedCounts = new AtomicLongArray(producers);
    int mode = isBatching ? Session.CLIENT_ACKNOWLEDGE : Session.AUTO_ACKNOWLEDGE;
    session = connection.createSession(false, mode);
    session.createConsumer(session.createQueue(queue)).setMessageListener(this::onMessage);
  }

  /** Waits until so many messages of this producer have come. */
  void await(int producer, long count) {
    for (long pauses = 0; receivedCounts.get(producer) < count; pauses++) {
      if (pauses > PATIENCE.dividedBy(PAUSE)) {
        throw new IllegalStateException(expectedFrom(producer) + " never came");
      }
      LockSupport.parkNanos(PAUSE.toNanos());
    }
  }

  void finish() throws JMSException {
    latest.acknowledge();
    session.close();
  }

  private void onMessage(Message message) {
    // The client would answer an exception with a redelivery.
    try {
      take((BytesMessage) message);
    } catch (JMSException | RuntimeException e) {
      Main.fail(e);
    }
  }

  private void take(BytesMessage message) throws JMSException {
    if (message.getBodyLength() != Body.SIZE_BYTES) {
      throw new IllegalStateException("a message has " + message.getBodyLength() + " bytes");
    }
    message.readBytes(buffer);
    Body body = Body.parse(buffer);
    if (body.sequence() != receivedCounts.get(body.producer())) {
      throw new IllegalStateException(body + " came instead of " + expectedFrom(body.producer()));
    }
    if (isBatching && ++total % MESSAGES_PER_ACKNOWLEDGEMENT == 0) {
      message.acknowledge();
    }
    latest = message;
    receivedCounts.incrementAndGet(body.producer());
  }

  private Body expectedFrom(int producer) {
    return new Body(producer, receivedCounts.get(producer));
  }
}
