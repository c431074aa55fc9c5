package load;

import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import org.apache.activemq.ActiveMQConnection;

/** Sends numbered messages over a connection of its own. */
final class Producer {
  private static final int MESSAGES_PER_COMMIT = 100;

  private final int number;
  private final boolean isTransacted;
  private final ActiveMQConnection connection;
  private final Session session;
  private final MessageProducer producer;
  private long sentCount;

  Producer(int number, Sending sending, ActiveMQConnection connection, String queue)
      throws JMSException {
    this.number = number;
    this.connection = connection;
    isTransacted = sending == Sending.TRANSACTED;
    connection.setUseAsyncSend(sending == Sending.ASYNCHRONOUS);
    session = connection.createSession(isTransacted, Session.AUTO_ACKNOWLEDGE);
    producer = session.createProducer(session.createQueue(queue));
  }

  /** Returns once the broker has confirmed the last message, and the consumer has had it. */
  long sendUntil(long deadlineNanos, Consumer consumer, int maxAhead) throws JMSException {
    while (System.nanoTime() - deadlineNanos < 0) {
      consumer.await(number, sentCount - maxAhead);
      send();
      if (isTransacted && sentCount % MESSAGES_PER_COMMIT == 0) {
        session.commit();
      }
    }
    connection.setUseAsyncSend(false);
    send();
    if (isTransacted) {
      session.commit();
    }
    consumer.await(number, sentCount);
    session.close();
    return sentCount;
  }

  private void send() throws JMSException {
    BytesMessage message = session.createBytesMessage();
    message.writeBytes(new Body(number, sentCount++).toBytes());
    producer.send(message);
  }
}
