package suite.destinations;

import static harness.Messages.nextText;
import static harness.Messages.numbers;
import static jakarta.jms.DeliveryMode.NON_PERSISTENT;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.jupiter.api.Assertions.assertEquals;

import harness.Broker;
import harness.Differs;
import harness.JmsCase;
import jakarta.jms.Destination;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SelectorTest extends JmsCase {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "colour = 'red' AND weight > 2.5",
        "colour IN ('red', 'green')",
        "colour LIKE 'r_d%'",
        "weight * 2 BETWEEN 5 AND 7",
        "fragile",
        "note IS NULL",
        "JMSPriority > 4",
        "JMSType = 'parcel'",
        "JMSCorrelationID = 'order-7'",
        "JMSDeliveryMode = 'NON_PERSISTENT'",
        "JMSXGroupID = 'north'",
      })
  void picksFromQueuesAndTopics(String selector) throws Exception {
    var session = session(AUTO_ACKNOWLEDGE);
    var subscriber = session.createConsumer(topic, selector);

    for (Destination destination : List.of(queue, topic)) {
      send(
          destination, text("other", "colour", "blue", "weight", 1, "fragile", false, "note", "x"));
      var wanted = text("wanted", "colour", "red", "weight", 3, "fragile", true);
      wanted.setStringProperty("JMSXGroupID", "north");
      wanted.setJMSType("parcel");
      wanted.setJMSCorrelationID("order-7");
      send(destination, wanted, NON_PERSISTENT, 7, 0);
    }

    assertEquals("wanted", nextText(subscriber));
    assertEquals("wanted", nextText(session.createConsumer(queue, selector)));
    assertEquals("other", nextText(consumer(queue)));
  }

  @Test
  void findsAMessageByItsId() throws Exception {
    var wanted = text("wanted");
    send(queue, "other");
    send(queue, wanted);

    String selector = "JMSMessageID = '" + wanted.getJMSMessageID() + "'";

    assertEquals("wanted", nextText(session(AUTO_ACKNOWLEDGE).createConsumer(queue, selector)));
  }

  @Test
  @Differs("A selector sees the whole queue. ActiveMQ's sees one page, of 200 messages")
  void findsRepliesByCorrelationIdInADeepQueue() throws Exception {
    int depth = Broker.IS_WAYBILL ? 10_000 : 200;
    var filler = session(SESSION_TRANSACTED);
    var producer = filler.createProducer(queue);
    for (String number : numbers(depth)) {
      var reply = text(number);
      reply.setJMSCorrelationID("request-" + number);
      producer.send(reply);
    }
    filler.commit();

    // A new consumer for each reply, as Camel makes them.
    var session = session(AUTO_ACKNOWLEDGE);
    for (int number = depth - 1; number >= depth - 100; number--) {
      try (var consumer =
          session.createConsumer(queue, "JMSCorrelationID = 'request-" + number + "'")) {
        assertEquals(String.valueOf(number), nextText(consumer));
      }
    }
  }
}
