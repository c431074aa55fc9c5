package bridge;

import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.ObjectMessage;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** All that a consumer can read of a message, which would otherwise take twenty calls. */
final class Contents {
  private Contents() {}

  /** The names are those of {@code Received} in tests/support/bridge/jms.py. */
  static Map<String, Object> of(Message message) throws JMSException {
    var contents = new HashMap<String, Object>();
    contents.put("message", message);
    contents.put("kind", message.getClass().getSimpleName().replace("ActiveMQ", ""));
    contents.put("body", bodyOf(message));
    contents.put("properties", propertiesOf(message));
    contents.put("destination", message.getJMSDestination().toString());
    contents.put("reply_to", Objects.toString(message.getJMSReplyTo(), null));
    contents.put("message_id", message.getJMSMessageID());
    contents.put("correlation_id", message.getJMSCorrelationID());
    contents.put("type", message.getJMSType());
    contents.put("delivery_mode", message.getJMSDeliveryMode());
    contents.put("priority", message.getJMSPriority());
    contents.put("timestamp", message.getJMSTimestamp());
    contents.put("expiration", message.getJMSExpiration());
    contents.put("redelivered", message.getJMSRedelivered());
    return contents;
  }

  private static Object bodyOf(Message message) throws JMSException {
    if (message instanceof BytesMessage bytes) {
      var body = new byte[(int) bytes.getBodyLength()];
      bytes.readBytes(body);
      return body;
    } else if (message instanceof TextMessage text) {
      return text.getText();
    } else if (message instanceof MapMessage map) {
      return entriesOf(map);
    } else if (message instanceof StreamMessage stream) {
      return valuesOf(stream);
    }
    return message instanceof ObjectMessage object ? object.getObject() : null;
  }

  private static Map<String, Object> entriesOf(MapMessage map) throws JMSException {
    var entries = new HashMap<String, Object>();
    for (String name : listOf(map.getMapNames())) {
      entries.put(name, map.getObject(name));
    }
    return entries;
  }

  private static List<Object> valuesOf(StreamMessage stream) throws JMSException {
    var values = new ArrayList<>();
    try {
      while (true) {
        values.add(stream.readObject());
      }
    } catch (MessageEOFException end) {
      return values;
    }
  }

  private static Map<String, Object> propertiesOf(Message message) throws JMSException {
    List<String> names = listOf(message.getPropertyNames());
    // The client keeps these in fields, and does not list them.
    for (String name : List.of("JMSXGroupID", "JMSXUserID")) {
      if (message.getObjectProperty(name) != null) {
        names.add(name);
      }
    }
    var properties = new HashMap<String, Object>();
    for (String name : names) {
      properties.put(name, message.getObjectProperty(name));
    }
    return properties;
  }

  private static List<String> listOf(Enumeration<?> names) {
    var list = new ArrayList<String>();
    names.asIterator().forEachRemaining(name -> list.add((String) name));
    return list;
  }
}
