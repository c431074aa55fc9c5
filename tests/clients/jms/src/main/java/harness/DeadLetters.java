package harness;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;

/** The dead-letter queue, which all cases share. */
public final class DeadLetters {
  private DeadLetters() {}

  /** Waits for the dead letter of a message that has been sent. */
  public static Message of(Message sent, Session session) throws JMSException {
    String selector = "JMSMessageID = '" + sent.getJMSMessageID() + "'";
    try (var consumer = session.createConsumer(session.createQueue("ActiveMQ.DLQ"), selector)) {
      return Messages.next(consumer);
    }
  }
}
