package suite.messages;

import static harness.Messages.nextText;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.apache.activemq.ScheduledMessage.AMQ_SCHEDULED_DELAY;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import harness.Broker;
import harness.JmsCase;
import java.util.List;
import org.apache.activemq.command.ActiveMQDestination;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SchedulingTest extends JmsCase {
  private static final long DELAY_MILLIS = 1000;

  @ParameterizedTest
  @ValueSource(strings = {"queue://", "topic://"})
  void aDelayedMessageIsNotEarlyAndHoldsNoOtherUp(String kind) throws Exception {
    var destination = ActiveMQDestination.createDestination(kind + name, (byte) 0);
    var consumer = consumer(destination);
    send(destination, text("much later", AMQ_SCHEDULED_DELAY, 3_600_000L));
    long start = System.currentTimeMillis();

    send(destination, text("later", AMQ_SCHEDULED_DELAY, DELAY_MILLIS));

    assertEquals("later", nextText(consumer));
    // ActiveMQ rounds the start of a delay down to half a second.
    long slackMillis = Broker.IS_WAYBILL ? 0 : 500;
    assertTrue(System.currentTimeMillis() - start >= DELAY_MILLIS - slackMillis);
    assertEquals(List.of(), rest(consumer, destination));
  }

  @Test
  void aDelayedMessageIsPartOfItsTransaction() throws Exception {
    var session = session(SESSION_TRANSACTED);
    var producer = session.createProducer(queue);

    producer.send(text("rolled back", AMQ_SCHEDULED_DELAY, 1L));
    session.rollback();
    producer.send(text("committed", AMQ_SCHEDULED_DELAY, DELAY_MILLIS));
    session.commit();

    assertEquals("committed", nextText(consumer(queue)));
  }
}
