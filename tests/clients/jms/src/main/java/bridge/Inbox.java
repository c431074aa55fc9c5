package bridge;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import jakarta.jms.ExceptionListener;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageListener;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.activemq.AsyncCallback;

/** Keeps what the client's threads report until Python asks. An event is a kind and a value. */
public final class Inbox implements MessageListener, ExceptionListener {
  private final BlockingQueue<List<?>> events = new LinkedBlockingQueue<>();

  /** All the events that there are, after waiting at most this long for one. */
  public List<List<?>> take(int millis) throws InterruptedException {
    var taken = new ArrayList<List<?>>();
    List<?> first = events.poll(millis, MILLISECONDS);
    if (first != null) {
      taken.add(first);
      events.drainTo(taken);
    }
    return taken;
  }

  /** For the send of the message with this number. */
  public AsyncCallback callback(int number) {
    return new AsyncCallback() {
      @Override
      public void onSuccess() {
        events.add(List.of("confirmed", number));
      }

      @Override
      public void onException(JMSException exception) {
        Inbox.this.onException(exception);
      }
    };
  }

  @Override
  public void onMessage(Message message) {
    try {
      events.add(List.of("message", Contents.of(message)));
    } catch (JMSException e) {
      onException(e);
    }
  }

  @Override
  public void onException(JMSException exception) {
    events.add(List.of("exception", Bridge.chainOf(exception)));
  }
}
