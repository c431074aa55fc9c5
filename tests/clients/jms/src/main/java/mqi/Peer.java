package mqi;

import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.qpid.jms.JmsConnectionFactory;

/** The JMS end of a conversation with an MQI program: {@code URL answer|ask QUEUE COUNT}. */
public final class Peer {
  private final Session session;
  private final MessageProducer producer;

  private Peer(Session session) throws JMSException {
    this.session = session;
    this.producer = session.createProducer(null);
  }

  public static void main(String[] arguments) throws JMSException {
    String url = arguments[0];
    ConnectionFactory factory =
        url.startsWith("amqp") ? new JmsConnectionFactory(url) : new ActiveMQConnectionFactory(url);
    try (Connection connection = factory.createConnection()) {
      connection.start();
      Peer peer = new Peer(connection.createSession(true, Session.SESSION_TRANSACTED));
      Destination queue = peer.session.createQueue(arguments[2]);
      int count = Integer.parseInt(arguments[3]);
      if (arguments[1].equals("answer")) {
        peer.answer(queue, count);
      } else {
        peer.ask(queue, count);
      }
    }
  }

  private void answer(Destination queue, int count) throws JMSException {
    MessageConsumer requests = session.createConsumer(queue);
    for (int i = 0; i < count; i++) {
      TextMessage request = (TextMessage) requests.receive();
      System.out.println(request.getJMSMessageID() + " " + request.getStringProperty("JMSXAppID"));
      producer.send(request.getJMSReplyTo(), reply("for somebody else", "another id"));
      producer.send(
          request.getJMSReplyTo(),
          reply(request.getText() + " costs 7 €", request.getJMSMessageID()));
      session.commit();
    }
  }

  private Message reply(String text, String correlationId) throws JMSException {
    Message reply = session.createTextMessage(text);
    reply.setJMSCorrelationID(correlationId);
    return reply;
  }

  /** The replies go in turn to a temporary queue and to a topic. */
  private void ask(Destination queue, int count) throws JMSException {
    Destination[] places = {session.createTemporaryQueue(), session.createTopic("replies.jms")};
    for (int i = 0; i < count; i++) {
      Destination place = places[i % places.length];
      MessageConsumer replies = session.createConsumer(place);
      Message request = session.createTextMessage("Grüße " + i);
      request.setJMSReplyTo(place);
      request.setJMSCorrelationID("order-" + i);
      request.setIntProperty("amount", 40 + i);
      producer.send(queue, request);
      session.commit();

      TextMessage reply = (TextMessage) replies.receive();
      boolean matches = request.getJMSMessageID().equals(reply.getJMSCorrelationID());
      System.out.println(
          matches + " " + reply.getText().length() + " " + reply.getObjectProperty("amount"));
      session.commit();
      replies.close();
    }
  }
}
