package suite.destinations;

import static harness.Messages.assertDelivery;
import static harness.Messages.next;
import static harness.Messages.numbers;
import static harness.Messages.textOf;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.jupiter.api.Assertions.assertEquals;

import harness.JmsCase;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.QueueBrowser;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class BrowserTest extends JmsCase {
  @Test
  void seesAnEmptyQueue() throws Exception {
    assertEquals(List.of(), browse(null));
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 10, 500})
  void seesAllInOrderWhateverItsPrefetch(int prefetch) throws Exception {
    send(queue, numbers(25));

    assertEquals(numbers(25), browse(null, "jms.prefetchPolicy.all=" + prefetch));
  }

  @Test
  void takesNothingAndCountsNoDelivery() throws Exception {
    send(queue, "job");

    assertEquals(List.of("job"), browse(null));
    assertEquals(List.of("job"), browse(null));

    assertDelivery("job", 1, next(consumer(queue)));
  }

  @Test
  void obeysItsSelector() throws Exception {
    for (int size = 0; size < 5; size++) {
      send(queue, text(String.valueOf(size), "size", size));
    }

    assertEquals(List.of("3", "4"), browse("size > 2"));
  }

  @Test
  void takesNothingInATransaction() throws Exception {
    send(queue, "job");
    var session = session(SESSION_TRANSACTED);

    assertEquals(List.of("job"), textsIn(session.createBrowser(queue)));
    session.commit();

    assertEquals(List.of("job"), drain(queue));
  }

  private List<String> browse(String selector, String... options) throws JMSException {
    try (var browser = session(AUTO_ACKNOWLEDGE, options).createBrowser(queue, selector)) {
      return textsIn(browser);
    }
  }

  private static List<String> textsIn(QueueBrowser browser) throws JMSException {
    var texts = new ArrayList<String>();
    for (var messages = browser.getEnumeration(); messages.hasMoreElements(); ) {
      texts.add(textOf((Message) messages.nextElement()));
    }
    return texts;
  }
}
